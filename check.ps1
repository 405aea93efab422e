# ./check.ps1 [CTEST ARGS...]  builds and runs the tests; `./check.ps1 -R text` runs those of one folder
. (Join-Path $PSScriptRoot 'tools/environment.ps1')
$words = @($args)

Install-Group tests
Use-Environment {
  Invoke-Build all
  # The tests run on the software GPU, unless VK_DRIVER_FILES names another.
  if (-not $env:VK_DRIVER_FILES) {
    $env:VK_DRIVER_FILES = (Get-ChildItem -Recurse -LiteralPath $prefix -Filter 'lvp_icd*.json').FullName
  }
  ctest --test-dir $buildFolder --output-on-failure --no-tests=error --parallel 2 @words
}
exit $LASTEXITCODE
