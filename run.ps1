# ./run.ps1 ARGS...        builds Weft if need be, and runs `weft ARGS...`
# ./run.ps1                trains a small GPT-2 on this checkout's own text, and samples from it
# ./run.ps1 --exec CMD...  runs any command in the build environment
. (Join-Path $PSScriptRoot 'tools/environment.ps1')
$words = @($args)
$piped = @($input)

Use-Environment {
  if ($words[0] -eq '--exec') {
    if ($words.Count -lt 2) { throw 'weft: --exec needs a command, as in ./run.ps1 --exec cmake --version' }
    $program = $words[1]
    $arguments = @($words | Select-Object -Skip 2)
  } else {
    Invoke-Build weft_cli
    $program = Join-Path $buildFolder 'bin/weft'
    $arguments = $words
  }
  if ($words.Count -eq 0) {
    Write-Note "Training a small GPT-2 on Weft's own source. ./run.ps1 --help lists the commands."
    $arguments = 'train', '--preset', 'char-small', '--data', "$root/include", "$root/src", "$root/docs",
      '--steps', '1000', '--lr', '2e-3', '--time-limit', '50', '--out', "$root/build/demo", '--overwrite'
  }
  $OutputEncoding = [Text.UTF8Encoding]::new($false)
  if ($piped) { $piped | & $program @arguments } else { & $program @arguments }
}
exit $LASTEXITCODE
