#!/usr/bin/env bash
# Makes tiny models and data with $WEFT, under the names that the pages use: files in the current
# folder, and the hub's models in the cache at $HF_HUB_CACHE.
set -euo pipefail
here=$(dirname "$0")

head -c 12000 "$here/../../docs/training.md" | tr -cd '\n -~' >book.txt
echo 'Once The loom' >>book.txt
head -c 1000 book.txt >wiki.test.raw
mkdir notes include src docs
for folder in notes include src docs; do head -c 4000 book.txt >$folder/text.txt; done
printf 'What is a weft?\nAnd a warp?\n' >questions.txt
for n in {1..20}; do
  printf '{"messages": [{"role": "user", "content": "%s?"}, {"role": "assistant", "content": "Yes."}]}\n' "$n"
done >chat.jsonl
cp chat.jsonl chats.jsonl
printf 'question,answer\nWhy?,Yes.\nHow?,Yes.\n' >answers.csv
printf '{"prompt": "Why?", "chosen": "Yes.", "rejected": "No."}\n' >pairs.jsonl

brief=(--steps 1 --batch 1 --val-fraction 0 --sample-every 0 --device cpu)
"$WEFT" train --tokenizer bpe:600 --layers 1 --heads 2 --width 32 --context 1024 --data book.txt \
  --out trained "${brief[@]}"
echo '{% for m in messages %}{{ m.role }}: {{ m.content }}<|endoftext|>{% endfor %}
{%- if add_generation_prompt %}assistant: {% endif %}' >trained/chat_template.jinja
"$WEFT" convert --model trained --out model.gguf
cp model.gguf base.gguf
"$WEFT" tokenize --model trained --file book.txt --out tokens.bin

commit=0123456789012345678901234567890123456789
for name in openai-community/gpt2 HuggingFaceTB/SmolLM2-135M-Instruct; do
  cached=$HF_HUB_CACHE/models--${name/\//--}
  mkdir -p "$cached/refs"
  echo $commit >"$cached/refs/main"
  "$WEFT" convert --model trained --out "$cached/snapshots/$commit"
done
rm -r trained
for pair in sentence-transformers/all-MiniLM-L6-v2:embedder cross-encoder/ms-marco-MiniLM-L6-v2:reranker; do
  name=${pair%:*}
  cached=$HF_HUB_CACHE/models--${name/\//--}
  mkdir -p "$cached/refs" "$cached/snapshots"
  echo $commit >"$cached/refs/main"
  cp -R "$here/../fixtures/bert/${pair#*:}" "$cached/snapshots/$commit"
done
echo '{"type": "object"}' >order.json
"$WEFT" train --model openai-community/gpt2 --lora 2 --data chat.jsonl --out my-lora "${brief[@]}"
