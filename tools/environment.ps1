# Dot-sourced by run.ps1 and check.ps1: enters the build environment on Windows, making it first if
# need be. It is written for Windows PowerShell 5.1, which every Windows has.
$ErrorActionPreference = 'Stop'

$root = Split-Path -Parent $PSScriptRoot
$cacheHome = if ($env:XDG_CACHE_HOME) { $env:XDG_CACHE_HOME } else { Join-Path $HOME '.cache' }
$cache = Join-Path $cacheHome 'weft'
$buildFolder = Join-Path $root 'build/release'

function Write-Note($text) { [Console]::Error.WriteLine($text) }

# Runs a program with its output on stderr, so that stdout is Weft's alone.
function Invoke-Step($program, $arguments, $remedy = 'see above') {
  & $program @arguments | ForEach-Object { Write-Note $_ }
  if ($LASTEXITCODE -ne 0) { throw "weft: $(Split-Path -Leaf $program) failed; $remedy" }
}

# The dependencies of environment.yml on Windows: all, or those of one group.
function Get-Dependency($wanted) {
  switch -Regex -File (Join-Path $root 'environment.yml') {
    '^  # Group: (.*)' { $group = $Matches[1] }
    '^  - (sel\(win\): )?([^ ]+=[^ ]+)$' { if (-not $wanted -or $group -eq $wanted) { $Matches[2] } }
  }
}

function Get-Installer {
  $own = Join-Path $cache 'micromamba.exe'
  $found = Get-Command micromamba, mamba, conda, $own -CommandType Application -ErrorAction Ignore
  if ($found) { return @($found)[0].Source }
  $url = 'https://github.com/mamba-org/micromamba-releases/releases/download/2.3.2-0/micromamba-win-64'
  Write-Note "Downloading micromamba from $url"
  New-Item -ItemType Directory -Force $cache | Out-Null
  Invoke-Step curl.exe @('--fail', '--location', '--silent', '--show-error', '--output', "$own.$PID", $url) `
    'put micromamba, mamba or conda on PATH'
  Move-Item -Force -LiteralPath "$own.$PID" $own
  $own
}

function Test-Group($group) { $env:WEFT_ENV -or (Test-Path -LiteralPath "$prefix/.complete-$group") }

function Install-Group($group) {
  if (Test-Group $group) { return }
  Write-Note "Installing the $group packages of environment.yml into $prefix. This happens once."
  $verb = if ($group -eq 'build') { 'create' } else { 'install' }
  if ($verb -eq 'create' -and (Test-Path -LiteralPath $prefix)) { Remove-Item -Recurse -Force -LiteralPath $prefix }
  $options = @($verb, '--yes', '--quiet', '--prefix', $prefix, '--override-channels', '-c', 'conda-forge')
  Invoke-Step (Get-Installer) ($options + (Get-Dependency $group)) 'check the network and the free disk space'
  [IO.File]::WriteAllText("$prefix/.complete-$group", '')
}

function Invoke-Build($target) {
  $tests = if (Test-Group tests) { 'ON' } else { 'OFF' }
  $settings = "$prefix $tests"
  $record = Join-Path $buildFolder 'settings.txt'
  if (-not (Test-Path -LiteralPath $record) -or [IO.File]::ReadAllText($record) -ne $settings) {
    Invoke-Step cmake @('-S', $root, '--fresh', '--preset', 'release', '--log-level=WARNING',
      '--compile-no-warning-as-error', "-DWEFT_BUILD_TESTS=$tests", '-DWEFT_MPI=OFF') `
      "Clang needs Microsoft's C++ library, which comes with the Build Tools for Visual Studio"
    [IO.File]::WriteAllText($record, $settings)
  }
  if ((ninja -C $buildFolder -n $target) -match 'no work to do') { return }
  Invoke-Step cmake @('--build', $buildFolder, '--target', $target)
}

# Calls `body` in the environment. A script shares its variables with the window that it runs in, so
# they are put back afterwards.
function Use-Environment($body) {
  $variables = @{
    PATH = "$prefix/Library/bin", $env:PATH -join [IO.Path]::PathSeparator
    CMAKE_PREFIX_PATH = "$prefix/Library"
    CXX = 'clang++'
    VK_DRIVER_FILES = $env:VK_DRIVER_FILES
  }
  $before = @{}
  foreach ($name in $variables.Keys) {
    $before[$name] = [Environment]::GetEnvironmentVariable($name)
    if ($variables[$name]) { Set-Item "env:$name" $variables[$name] }
  }
  try { & $body } finally { foreach ($name in $before.Keys) { Set-Item "env:$name" $before[$name] } }
}

$list = [IO.MemoryStream]::new([Text.Encoding]::UTF8.GetBytes((Get-Dependency) -join "`n"))
$digest = (Get-FileHash -InputStream $list).Hash.Substring(0, 12).ToLower()
$prefix = if ($env:WEFT_ENV) { $env:WEFT_ENV } else { Join-Path $cache "environments/$digest" }
Install-Group build
