"""Writes word_rules.json: the ids that llama.cpp gives Llama 3's vocabulary under other rules.

WEFT_TEST_DATA=... python tests/oracle/word_rules.py PATH/TO/llama-tokenize
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
from reference import write_answers

RULES = ["qwen35", "gpt-4o", "lfm2", "deepseek-llm", "deepseek-coder", "deepseek-v3"]
TEXT = (
    "WE'LL see camelCase, it's 1234567 (x.y)/\n\n  Привет, мир!\r\nनमस्ते cafe\u0301 "
    "你好，世界。ひらがなabc 한국어 “quoted” $a=b; \t \n end  "
)


def main() -> None:
    data = Path(os.environ["WEFT_TEST_DATA"]) / "llama3-tokenizer"
    ids = json.loads((data / "vocab.json").read_bytes())
    lines = (data / "merges.txt").read_bytes().decode().split("\n")
    answers: dict[str, object] = {"text": TEXT}
    with tempfile.TemporaryDirectory() as folder:
        vocabulary, text = Path(folder) / "vocabulary.gguf", Path(folder) / "text"
        text.write_bytes(TEXT.encode())
        for rule in RULES:
            writer = gguf.GGUFWriter(vocabulary, "llama")
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre(rule)
            writer.add_token_list(sorted(ids, key=ids.get))
            writer.add_token_merges([x for x in lines if x and not x.startswith("#version")])
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.close()
            command = [sys.argv[1], "-m", str(vocabulary), "-f", str(text), "--ids", "--no-bos"]
            answers[rule] = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    write_answers(Path(__file__), answers)


if __name__ == "__main__":
    main()
