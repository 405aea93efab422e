#!/usr/bin/env bash
# Makes the bundle, unpacks it elsewhere, and trains and generates with it in a bare environment.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd -P)
work=$(cd "$(mktemp -d)" && pwd -P)
trap 'rm -rf "$work"' EXIT

die() { echo "bundle check: $*" >&2; exit 1; }

"$root/tools/bundle" --fast "$work/weft.tar.xz"
mkdir "$work/un café"
cd "$work/un café"
tar xf ../weft.tar.xz

# The build environment is still on this machine, so running alone would not show a need for it.
glibc='statically linked|(linux-vdso|ld-linux[^ ]*|lib(c|m|dl|rt|pthread))\.so'
if env -i "$(command -v ldd)" "$PWD"/weft/bin/* "$PWD"/weft/lib/* | grep -vF "$PWD/" | grep -vE "$glibc" >&2; then
  die "it needs the libraries above, and does not hold them"
fi

for _ in $(seq 200); do printf 'The weft crosses the warp. '; done >text.txt
env -i weft/bin/weft train --layers 1 --data text.txt --steps 150 --lr 3e-3 --out model 2>log >&2 ||
  die "training failed: $(cat log)"
reply=$(env -i weft/bin/weft generate --model model --prompt 'The weft' --temperature 0 --max-tokens 18 2>log) ||
  die "generating failed: $(cat log)"
[[ $reply == *' crosses the warp.' ]] || die "the model that it trained says: $reply"
printf 'Question;Answer\nThe weft;crosses\n' >table.csv
env -i weft/bin/weft eval --model model --data table.csv 2>log >&2 || die "reading CSV failed: $(cat log)"
echo "The bundle trains, generates and reads tables."
