#!/usr/bin/env bash
# run_commands.sh WEFT [PAGE...]: runs the shell commands of the manual, and the example of each
# --help. Each page has a folder of its own, with the files of stand_ins.sh, and small_weft.sh as its
# `weft`. Its PATH holds nothing else but a few tools, so that a new program fails until it is listed.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
WEFT=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export WEFT ROOT=$root COMMANDS_RUN=$scratch/commands-run
export HF_HUB_CACHE=$scratch/hub HF_HUB_OFFLINE=1 XDG_CACHE_HOME=$scratch/cache

# script PATH BODY
script() {
  mkdir -p "$(dirname "$1")"
  printf '#!/usr/bin/env bash\n%s\n' "$2" >"$1"
  chmod +x "$1"
}

# shellcheck disable=SC2016 # The bodies are expanded when they run.
make_programs() {
  mkdir "$scratch/bin"
  for tool in bash cat dirname head mkfifo rm; do ln -s "$(command -v $tool)" "$scratch/bin"; done
  for path in "$scratch/bin/weft" build/release/bin/weft weft/bin/weft; do
    script "$path" "exec '$here/small_weft.sh' \"\$@\""
  done
  # One process stands for all. tests/cli/mpi_test.cpp starts several.
  for launcher in mpirun srun; do
    script "$scratch/bin/$launcher" 'while [ "$1" != weft ]; do shift || exit; done; exec "$@"'
  done
  # ./run is the real one, with nothing to install or build.
  cp "$root/run" .
  script tools/environment.sh 'root=$PWD; build() { :; }; say() { echo "$*" >&2; }'

  while read -r program _; do
    [[ $program != */* || $program == build/* || -x $root/$program ]] || {
      echo "not_run.txt lists $program, which does not exist"
      return 1
    }
    [[ $program == */* ]] || program=$scratch/bin/$program
    script "$program" 'for word; do
      [[ $word != */*.py && $word != */*.cpp || -f $ROOT/$word ]] || { echo "No $word"; exit 1; }
    done'
  done < <(grep -v '^#' "$here/not_run.txt")
}

# run NAME COMMANDS
run() {
  [ -n "$2" ] || return 0
  rm -rf "$scratch/page"
  cp -R "$scratch/start" "$scratch/page"
  if ! (cd "$scratch/page" && PATH=$scratch/bin bash -euxo pipefail -c "$2") \
    <"$scratch/start/questions.txt" >"$scratch/log" 2>&1; then
    echo "A command of $1 fails:"
    tail -n 8 "$scratch/log"
    status=1
  fi
}

status=0
pages=("$root/README.md" "$root"/docs/*.md)
[ $# -eq 0 ] || pages=("$@")
mkdir "$scratch/start"
(cd "$scratch/start" && "$here/stand_ins.sh" && make_programs) >"$scratch/log" 2>&1 || {
  cat "$scratch/log"
  exit 1
}
for page in "${pages[@]}"; do run "$page" "$(awk -f "$here/commands.awk" "$page")"; done
[ $# -eq 0 ] || exit $status

commands=$("$WEFT" --help | awk '/^COMMANDS/ { on = 1 } /^EXAMPLE/ { on = 0 } on && /^  [a-z]/ { print $1 }')
for command in ${commands:?}; do
  grep -qx "$command" "$COMMANDS_RUN" || { echo "No page runs weft $command"; status=1; }
done
for command in '' $commands; do
  run "weft $command --help" "$("$WEFT" ${command:+"$command"} --help | sed '1,/^EXAMPLE/d')"
done
echo "Ran weft $(wc -l <"$COMMANDS_RUN") times"
exit $status
