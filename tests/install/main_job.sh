#!/usr/bin/env bash
# tests/install/main_job.sh PREFIX: trains, generates, reads a table and serves the site with the
# program in PREFIX/bin, in an empty environment.
set -euo pipefail
weft=$1/bin/weft
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill $server; rm -rf "$work"' EXIT
cd "$work"

die() { echo "$weft: $*" >&2; exit 1; }

# A library of this machine could hide the lack of one.
glibc='statically linked|(linux-vdso|ld-linux[^ ]*|lib(c|m|dl|rt|pthread))\.so'
if env -i "$(command -v ldd)" "$weft" | grep -vF "$1/" | grep -vE "$glibc" >&2; then
  die "it needs the libraries above, and does not hold them"
fi
ls "$1"/share/weft/licenses/{wgpu-native,openssl,libduckdb,nlohmann_json}-* >/dev/null ||
  die "a licence is missing"

for _ in $(seq 200); do printf 'The weft crosses the warp. '; done >text.txt
env -i "$weft" train --layers 1 --data text.txt --steps 150 --lr 3e-3 --out model 2>log >&2 ||
  die "training failed: $(cat log)"
reply=$(env -i "$weft" generate --model model --prompt 'The weft' --temperature 0 --max-tokens 18 2>log) ||
  die "generating failed: $(cat log)"
[[ $reply == *' crosses the warp.' ]] || die "the model that it trained says: $reply"
printf 'Question;Answer\nThe weft;crosses\n' >table.csv
env -i "$weft" eval --model model --data table.csv 2>log >&2 || die "reading CSV failed: $(cat log)"

mkfifo announcement
env -i "$weft" web --port 0 >announcement &
server=$!
url=$(grep -m 1 -o 'http://[^ ]*' announcement) || die "it has no site"
curl --fail --silent --noproxy '*' "$url" | cmp - "$1/share/weft/site/index.html"
