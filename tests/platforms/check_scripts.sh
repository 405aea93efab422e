#!/usr/bin/env bash
# Runs run.ps1 and check.ps1 in PowerShell on Linux, where stand-ins note what they are asked to do.
# shellcheck disable=SC2016  # The stand-ins and PowerShell expand their own variables.
set -euo pipefail
# shellcheck source=tools/environment.sh
. "$(dirname "$0")/../../tools/environment.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
checkout="$work/моя папка"
mkdir -p "$checkout"/{tools,build/release/bin} "$work/bin"
cp "$root"/{run.ps1,check.ps1,environment.yml} "$checkout"
cp "$root/tools/environment.ps1" "$checkout/tools"

# stand_in PATH BODY
stand_in() {
  printf '#!/usr/bin/env bash\necho "${0##*/} $*" >>"%s/calls"\n%s\n' "$work" "$2" >"$1"
  chmod +x "$1"
}
stand_in "$work/bin/micromamba" 'mkdir -p "$5"'
stand_in "$work/bin/cmake" 'echo building'
stand_in "$work/bin/ninja" ''
stand_in "$work/bin/ctest" 'exit 8'
stand_in "$checkout/build/release/bin/weft" 'printf "[%s]" "$@"; cat; exit 3'

# expect_output TEXT COMMANDS: what PowerShell prints to stdout.
expect_output() {
  local output
  : >"$work/calls"
  output=$(cd "$checkout" && packaging_tool env -u WEFT_ENV -u CXX XDG_CACHE_HOME="$work" bash -c \
    'PATH=$1:$PATH pwsh -NoProfile -Command "$2"' - "$work/bin" "$2" 2>"$work/log" </dev/null) || true
  [ "$output" = "$1" ] || die "$2 printed \"$output\", and not \"$1\": $(cat "$work/log")"
}
expect_call() { grep -qE -- "$1" "$work/calls" || die "no call matches $1: $(cat "$work/calls")"; }
expect_no_call() { ! grep -E -- "$1" "$work/calls" || die "the call above matches $1"; }

expect_output $'[chat][--prompt][два слова]текст\n3 []' \
  '"текст" | ./run.ps1 chat --prompt "два слова"; "$LASTEXITCODE [$env:CXX]"'
expect_call '^micromamba create .* clangxx=.* libduckdb='
expect_call '^cmake .*-DWEFT_BUILD_TESTS=OFF'
expect_no_call ' gxx|libedit|gtest|openmpi'

expect_output '[devices]' './run.ps1 devices'
expect_no_call 'micromamba|--preset'

expect_output 8 './check.ps1 -R text; $LASTEXITCODE'
expect_call '^micromamba install .* gtest=.* mesa-lavapipe='
expect_call '^cmake .*-DWEFT_BUILD_TESTS=ON'
expect_call '^ctest .* -R text$'
say "The scripts for Windows ask for the right things."
