"""Times tokenising, reading data and loading models at a usual size and at ten times that.

    python3 bench/scaling.py --tokenizer gpt2-folder text chats

A linear cost grows at most tenfold. With no names, all rows run.
"""

import argparse
import json
import random
import string
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cost
import random_tokenizer
from cost import Command


def prose(size: int) -> str:
    """Lines of random words, whose frequencies follow Zipf's law as those of a language do."""
    letters = string.ascii_lowercase
    words = ["".join(random.choices(letters, k=random.randint(1, 9))) for _ in range(50_000)]
    drawn = random.choices(words, [1 / rank for rank in range(1, len(words) + 1)], k=size // 4)
    lines = (" ".join(drawn[i : i + 12]) for i in range(0, len(drawn), 12))
    return "\n".join(lines)[:size]


def parts_of_prose(count: int, size: int) -> list[str]:
    text = prose(count * size)
    return [text[i : i + size] for i in range(0, len(text), size)]


class Inputs:
    """Its public methods write an input of some size, and return the arguments that read it."""

    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder

    def text(self, size: int) -> Command:
        return self._tokenize(prose(size), self.options.tokenizer)

    def word(self, size: int) -> Command:
        letters = random.choices(string.ascii_lowercase, k=size)
        return self._tokenize("".join(letters), self.options.tokenizer)

    def vocabulary(self, size: int) -> Command:
        random_tokenizer.write(size, self.folder)
        return self._tokenize("loom", self.folder)

    def corpus(self, size: int) -> Command:
        return self._train(self._write("data.txt", prose(size)))

    def files(self, count: int) -> Command:
        (self.folder / "data").mkdir()
        for number, text in enumerate(parts_of_prose(count, 1000)):
            self._write(f"data/{number}.txt", text)
        return self._train(self.folder / "data")

    def chats(self, count: int) -> Command:
        records = (
            [{"role": "user", "content": text[:200]}, {"role": "assistant", "content": text[200:]}]
            for text in parts_of_prose(count, 500)
        )
        lines = (json.dumps({"messages": messages}) for messages in records)
        return self._train(self._write("data.jsonl", "\n".join(lines)))

    def weights(self, preset: str, name: str, kind: str) -> Command:
        self._weft("convert", "--preset", preset, "--type", kind, "--out", self.folder / name)
        return self._score(self.folder / name)

    def layers(self, count: int) -> Command:
        model = self.folder / "model"
        shape = ["--preset", "modern", "--layers", count, "--heads", 1, "--width", 16]
        brief = ["--context", 8, "--batch", 1, "--steps", 1, "--sample-every", 0]
        data = self._write("data.txt", prose(1000))
        self._weft("train", *shape, *brief, "--data", data, "--out", model, "--device", "cpu")
        return self._score(model)

    def _write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def _weft(self, *arguments: object) -> None:
        subprocess.run([self.options.weft, *map(str, arguments)], check=True, capture_output=True)

    def _tokenize(self, text: str, tokenizer: object) -> Command:
        file = self._write("text.txt", text)
        return ["tokenize", "--model", tokenizer, "--file", file, "--out", self.folder / "ids.bin"]

    def _train(self, data: Path) -> Command:
        run = ["--out", self.folder / "run", "--context", 512, "--device", "cpu", "--threads", 1]
        return ["train", "--dry-run", "--tokenizer", self.options.tokenizer, "--data", data, *run]

    def _score(self, model: Path) -> Command:
        return ["score", "--model", model, "--ids", "1,2", "--device", "cpu", "--threads", 1]


PRESETS = {1: "smollm2-135m", 10: "llama-3.2-1b"}

ROWS: dict[str, Callable[[Inputs, int], Command]] = {
    "text": lambda inputs, scale: inputs.text(10**7 * scale),
    "word": lambda inputs, scale: inputs.word(10**6 * scale),
    "vocabulary": lambda inputs, scale: inputs.vocabulary(128_000 * scale),
    "corpus": lambda inputs, scale: inputs.corpus(10**7 * scale),
    "files": lambda inputs, scale: inputs.files(10_000 * scale),
    "chats": lambda inputs, scale: inputs.chats(10_000 * scale),
    "safetensors": lambda inputs, scale: inputs.weights(PRESETS[scale], "model", "f16"),
    "gguf": lambda inputs, scale: inputs.weights(PRESETS[scale], "model.gguf", "q8_0"),
    "layers": lambda inputs, scale: inputs.layers(32 * scale),
}


def prepare(options: argparse.Namespace, row: str, scale: int, folder: Path) -> Command:
    random.seed(scale)
    return ROWS[row](Inputs(options, folder), scale)


def cost_of(options: argparse.Namespace, row: str, scale: int) -> cost.Cost:
    with tempfile.TemporaryDirectory() as folder:
        arguments = cost.apart(prepare, options, row, scale, Path(folder))
        result = cost.measure([options.weft, *arguments], {"XDG_CACHE_HOME": folder})
    if result.status != 0:
        sys.exit(f"{row} failed: {result.errors}")
    return result


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--weft", default="build/release/bin/weft")
    parser.add_argument("--tokenizer", required=True, help="a folder with a real one")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(ROWS)}")
    print(f"{'':12}{'seconds':>24}{'peak MiB':>24}")
    for row in options.rows:
        usual, large = cost_of(options, row, 1), cost_of(options, row, 10)
        times = f"{usual.seconds:8.2f}{large.seconds:8.2f}{large.seconds / usual.seconds:7.1f}x"
        peaks = f"{usual.peak_mib:8.0f}{large.peak_mib:8.0f}{large.peak_mib / usual.peak_mib:7.1f}x"
        print(f"{row:12}{times}{peaks}", flush=True)


if __name__ == "__main__":
    main()
