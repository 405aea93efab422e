"""Gives Weft the costliest files that its limits allow or just refuse, and prints what they cost.

    python3 bench/refusals.py --weft build/release/bin/weft

It fails unless each is refused, within 5 seconds and 1 GiB.
"""

import argparse
import json
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import cost
from cost import Command

MOST_SECONDS, MOST_MIB = 5, 1024
HEADER_BYTES, JSON_VALUES, TENSORS = 100_000_000, 4_000_000, 400_000

GGUF_TEXT, GGUF_ARRAY = 8, 9


def load(model: Path, command: str = "generate") -> Command:
    return [command, "--model", model, "--prompt", "a", "--device", "cpu"]


def replace(model: Path, name: str, text: str) -> Command:
    (model / name).write_text(text)
    return load(model)


def change(model: Path, name: str, /, **members: object) -> Command:
    return replace(model, name, json.dumps(json.loads((model / name).read_text()) | members))


def repeated(item: str, count: int) -> str:
    return f"[{','.join([item] * count)}]"


def safetensors(model: Path, header: str) -> Command:
    (model / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header.encode())
    return load(model)


def empty_tensors(count: int) -> str:
    entry = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    return json.dumps({f"{number:0150}": entry for number in range(count)})


def gguf_text(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def gguf(model: Path, keys: list[bytes], tensors: Iterable[bytes] = ()) -> Command:
    entries = list(tensors)
    start = b"GGUF" + struct.pack("<IQQ", 3, len(entries), len(keys))
    (model / "model.gguf").write_bytes(b"".join([start, *keys, *entries, bytes(64)]))
    return load(model / "model.gguf")


def gguf_tokens(count: int, present: int) -> list[bytes]:
    kind = gguf_text("tokenizer.ggml.model") + struct.pack("<I", GGUF_TEXT) + gguf_text("gpt2")
    tokens = gguf_text("tokenizer.ggml.tokens") + struct.pack("<IIQ", GGUF_ARRAY, GGUF_TEXT, count)
    return [kind, tokens + gguf_text("") * present]


def gguf_tensors(count: int) -> Iterable[bytes]:
    return (
        gguf_text(f"{number:0200}") + struct.pack("<IQIQ", 1, 0, 0, 0) for number in range(count)
    )


def tokenizer(model: Path, tokens: int) -> Command:
    vocabulary = {f"{number:x}": number for number in range(tokens)}
    bpe = {"type": "BPE", "vocab": vocabulary, "merges": ["? ?"]}
    return change(model, "tokenizer.json", model=bpe)


def tokenize(load_command: Command) -> Command:
    return ["tokenize", *load_command[1:3], "--text", "a"]


def template(model: Path, source: str) -> Command:
    (model / "chat_template.jinja").write_text(source)
    return load(model, "chat")


def data(model: Path, text: str) -> Command:
    (model / "data.jsonl").write_text(text)
    return ["train", "--data", model / "data.jsonl", "--out", model / "run", "--device", "cpu"]


LOOPS = "{% for a in range(9999) %}{% for b in range(9999) %}BODY{% endfor %}{% endfor %}"
DOUBLING = "{% set n = namespace(s='a') %}" + LOOPS.replace("BODY", "{% set n.s = n.s + n.s %}")

CASES: dict[str, Callable[[Path], Command]] = {
    "JSON: too long": lambda m: replace(m, "config.json", " " * (HEADER_BYTES + 1)),
    "JSON: too deep": lambda m: replace(m, "config.json", "[" * 10**6),
    "JSON: too many values": lambda m: replace(m, "config.json", repeated("0", 49 * 10**6)),
    "JSON: the most values": lambda m: replace(
        m, "config.json", repeated(f'"{"a" * 21}"', JSON_VALUES - 2)
    ),
    "JSON: the most objects": lambda m: replace(
        m, "config.json", repeated(f'{{"{"a" * 20}":"{"a" * 20}"}}', JSON_VALUES // 2 - 1)
    ),
    "config: too many layers": lambda m: change(m, "config.json", n_layer=2**40),
    "config: more than the weights": lambda m: change(
        m, "config.json", n_layer=1024, n_embd=2**20, vocab_size=2**24
    ),
    "safetensors: the most tensors": lambda m: safetensors(m, empty_tensors(TENSORS)),
    "safetensors: too many tensors": lambda m: safetensors(m, empty_tensors(TENSORS + 1)),
    "GGUF: an absent array": lambda m: gguf(m, gguf_tokens(2**31, 0)),
    "GGUF: too many tokens": lambda m: tokenize(gguf(m, gguf_tokens(12 * 10**6, 12 * 10**6))),
    "GGUF: the most tensors": lambda m: gguf(m, [], gguf_tensors(TENSORS)),
    "tokenizer: the most tokens": lambda m: tokenize(tokenizer(m, 2**21)),
    "tokenizer: too many tokens": lambda m: tokenize(tokenizer(m, JSON_VALUES - 1000)),
    "template: too many steps": lambda m: template(m, LOOPS.replace("BODY", "")),
    "template: too much text": lambda m: template(m, DOUBLING),
    "data: too many values": lambda m: data(m, f'{{"messages": {repeated("0", 49 * 10**6)}}}'),
}


def prepare(weft: str, case: str, folder: Path) -> Command:
    """Each case spoils a small model of its own."""
    (folder / "text.txt").write_text("a loom " * 200)
    train = ["train", "--data", folder / "text.txt", "--out", folder / "model", "--steps", "1"]
    subprocess.run([weft, *map(str, train), "--device", "cpu"], check=True, capture_output=True)
    return CASES[case](folder / "model")


def main() -> int:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("--weft", default="build/release/bin/weft")
    weft = parser.parse_args().weft
    failed = False
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            result = cost.measure([weft, *cost.apart(prepare, weft, case, Path(folder))])
        is_good = result.status == 1 and result.seconds < MOST_SECONDS
        is_good &= result.peak_mib < MOST_MIB
        failed |= not is_good
        message = result.errors.replace(folder, "").rpartition("\n")[2]
        verdict = "" if is_good else "FAILED: "
        print(f"{case:32}{result.seconds:6.2f} s{result.peak_mib:6.0f} MiB  {verdict}{message}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
