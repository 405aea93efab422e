"""Writes older_tokenizers.json: what transformers makes of folders that have no tokenizer.json.

It also needs the packages sentencepiece and protobuf.

python tests/oracle/older_tokenizers.py
"""

import io
import json
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
from reference import write_answers
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer

CORPUS = ["the people said 1234 in 1234,\n\nthen THEY'LL tell (the other) people"] * 20
TEXTS = [
    "the people",
    " then  they said ",
    "THEY'LL (the 1234),\n\ne\u0301 \U0001f999",
    "<s>the</s>people<tool>tell <turn> the<|endoftext|>in",
]
TEMPLATE = "{{ bos_token }}{{ messages[0].content }}{{ sep_token }}{{ eos_token }}"
LLAMA = {"tokenizer_class": "LlamaTokenizer"}
GPT2 = {"tokenizer_class": "GPT2Tokenizer"}

# Each has the model's type, and tokenizer_config.json.
SENTENCE_PIECE: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("llama", LLAMA),
    "legacy": ("llama", LLAMA | {"legacy": True, "add_bos_token": True}),
    "no_prefix": ("llama", LLAMA | {"add_prefix_space": False, "sep_token": "<turn>"}),
    "add_eos": ("llama", LLAMA | {"add_bos_token": True, "add_eos_token": True}),
}
BYTE_LEVEL: dict[str, tuple[str, dict[str, Any]]] = {
    "gpt2": ("llama", GPT2 | {"eos_token": "</s>", "additional_special_tokens": ["<s>"]}),
    "qwen2": ("llama", {"tokenizer_class": "Qwen2TokenizerFast", "sep_token": "<s>"}),
    "qwen3_by_type": ("qwen3", {}),
    "qwen2_by_type": ("qwen2", GPT2),
}


def sentence_piece_files() -> dict[str, bytes]:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type="bpe",
        vocab_size=310,
        byte_fallback=True,
        normalization_rule_name="identity",
        user_defined_symbols=["<tool>"],
        minloglevel=2,
    )
    return {"tokenizer.model": model.getvalue(), "added_tokens.json": b'{"<turn>": 310}'}


def byte_level_files() -> dict[str, bytes]:
    tokenizer: Any = ByteLevelBPETokenizer()
    specials = ["<|endoftext|>", "<s>", "</s>"]
    tokenizer.train_from_iterator(CORPUS, 290, special_tokens=specials, show_progress=False)
    with tempfile.TemporaryDirectory() as folder:
        return {Path(path).name: Path(path).read_bytes() for path in tokenizer.save_model(folder)}


def answers_of(files: dict[str, bytes], kind: str, config: dict[str, Any]) -> dict[str, Any]:
    settings = {
        "config.json": {"model_type": kind},
        "tokenizer_config.json": config | {"chat_template": TEMPLATE},
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in files.items():
            (Path(folder) / name).write_bytes(contents)
        for name, value in settings.items():
            (Path(folder) / name).write_text(json.dumps(value))
        auto: Any = AutoTokenizer
        tokenizer = auto.from_pretrained(folder)
    messages = [{"role": "user", "content": TEXTS[0]}]
    return {
        "settings": settings,
        "ids": [tokenizer.encode(text, add_special_tokens=False) for text in TEXTS],
        "whole": tokenizer.encode(TEXTS[0]),
        "chat": tokenizer.apply_chat_template(messages, return_dict=False),
    }


def main() -> None:
    answers: dict[str, Any] = {"texts": TEXTS}
    for vocabulary, files, cases in [
        ("sentence_piece", sentence_piece_files(), SENTENCE_PIECE),
        ("byte_level", byte_level_files(), BYTE_LEVEL),
    ]:
        answers[vocabulary] = {name: contents.hex() for name, contents in files.items()}
        for name, case in cases.items():
            answers[name] = {"vocabulary": vocabulary} | answers_of(files, *case)
    write_answers(Path(__file__), answers)


if __name__ == "__main__":
    main()
