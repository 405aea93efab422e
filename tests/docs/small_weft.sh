#!/usr/bin/env bash
# Stands in for `weft`: runs $WEFT on the same arguments, followed by flags that cut the work down.
# The program checks every value of a repeated flag, and takes the last.
set -euo pipefail
command=${1:-}
given=" $* "
has() { [[ $given == *" $1 "* ]]; }

cuts=()
case $command in
  generate | chat | eval) cuts=(--device cpu --max-tokens 4) ;;
  score | serve | embed) cuts=(--device cpu) ;;
  web) cuts=(--site .) ;;
  bench) cuts=(--device cpu --context 16 --batch 1 --warmup-seconds 0 --seconds 0) ;;
  train)
    cuts=(--device cpu --time-limit 0.001)
    # The stand-ins never learnt to end a turn, and an adapter that teaches it cannot go to llama.cpp.
    if has --lora; then cuts+=(--lora-tokens none); fi
    has --resume || cuts+=(--context 64 --batch 2)
    has --resume || has --model || [[ ${2:-} != -* ]] || cuts+=(--layers 1 --heads 2 --width 32)
    ;;
esac
if has --preset && [ "$command" != train ]; then cuts+=(--preset char-small); fi

# The file of questions stands for a terminal, so it must not join a prompt.
if has --prompt && [ -f /dev/stdin ]; then exec </dev/null; fi

# Other pages need the models of the cache.
if [ "$command" = rm ]; then exec <<<no; fi

echo "$command" >>"$COMMANDS_RUN"
if has --help || [[ $command != serve && $command != web ]]; then
  exec "$WEFT" "$@" ${cuts[@]+"${cuts[@]}"}
fi

# A server prints its JSON once it listens. It is then told to stop, and must do so in good order.
mkfifo listening
"$WEFT" "$@" "${cuts[@]}" --port 0 --json >listening &
read -r _ <listening && kill $!
rm listening
wait $!
