"""Writes a tokenizer for a model with random weights."""

import itertools
import json
import string
import subprocess
from pathlib import Path


def write(vocabulary: int, folder: Path) -> None:
    """A byte-level BPE as large as the model's, so that it takes as long to load as a real one.

    It has only ASCII, so a server can stream each token at once, and no reply is invalid UTF-8,
    which llama-server refuses. GPT-2 spells the 34 bytes that do not print from U+0100 on.
    """
    alphabet = [chr(code) for code in [*range(0x21, 0x7F), *range(0x100, 0x100 + 34)]]
    count = vocabulary - len(alphabet) - 1
    letters = string.ascii_letters
    words = (
        word for size in itertools.count(2) for word in itertools.product(letters, repeat=size)
    )
    merges = [("".join(word[:-1]), word[-1]) for word in itertools.islice(words, count)]
    tokens = [*alphabet, *(a + b for a, b in merges), "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    lines = ["#version: 0.2", *(f"{a} {b}" for a, b in merges), ""]
    (folder / "merges.txt").write_text("\n".join(lines), encoding="utf-8")


def write_model(weft: str, preset: str, kind: str, folder: Path, file: Path) -> None:
    """Writes a preset's random weights and a tokenizer to `folder`, and from there to a GGUF."""
    convert: list[str | Path] = [weft, "convert", "--out"]
    subprocess.run([*convert, folder, "--preset", preset, "--type", "f16"], check=True)
    write(json.loads((folder / "config.json").read_text())["vocab_size"], folder)
    subprocess.run([*convert, file, "--model", folder, "--type", kind], check=True)
