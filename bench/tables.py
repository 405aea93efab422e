"""Times how long the same records take to prepare in each format, and how much memory that needs.

    python3 bench/tables.py --text book.txt --model HuggingFaceTB/SmolLM2-135M-Instruct

Each figure is of a whole `weft train --dry-run` of a one-layer model with that model's tokenizer,
with an empty token cache.
"""

import argparse
import csv
import gzip
import json
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import pyarrow
import pyarrow.parquet

NAMES = ["a.jsonl", "a.jsonl.gz", "a.csv", "a.parquet"]


def write_all(records: list[dict[str, str]], folder: Path) -> None:
    with (folder / "a.jsonl").open("w") as lines:
        lines.writelines(json.dumps(record) + "\n" for record in records)
    with (
        (folder / "a.jsonl").open("rb") as plain,
        gzip.open(folder / "a.jsonl.gz", "wb", 1) as packed,
    ):
        shutil.copyfileobj(plain, packed)
    with (folder / "a.csv").open("w", newline="") as table:
        writer = csv.DictWriter(table, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), folder / "a.parquet")


def prepare(weft: str, model: str, file: Path) -> tuple[float, float, int]:
    """The seconds, the most MiB of memory, and the tokens."""
    shape = "--layers 1 --heads 1 --width 8 --context 512 --batch 1 --device cpu --dry-run --json"
    with tempfile.TemporaryDirectory(dir=file.parent) as cache:
        command = ["time", "-f", "%e %M", "env", f"XDG_CACHE_HOME={cache}", weft, "train"]
        command += ["--tokenizer", model, "--data", str(file), *shape.split()]
        done = subprocess.run(command, check=True, capture_output=True, text=True)
    seconds, kib = done.stderr.split()[-2:]
    return float(seconds), int(kib) / 1024, json.loads(done.stdout)["train_tokens"]


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("--weft", default="build/release/bin/weft")
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--model", required=True)
    arguments = parser.parse_args()
    book: str = arguments.text.read_text()
    random.seed(0)

    def passage(size: int) -> str:
        start = random.randrange(len(book) - size)
        return book[start : start + size].strip()

    for kind, sizes, counts in (
        ("texts", {"text": 2000}, (25_000, 250_000)),
        ("exchanges", {"prompt": 400, "completion": 400}, (10_000, 100_000)),
    ):
        for count in counts:
            with tempfile.TemporaryDirectory() as folder:
                write_all(
                    [{key: passage(size) for key, size in sizes.items()} for _ in range(count)],
                    Path(folder),
                )
                results = [
                    prepare(arguments.weft, arguments.model, Path(folder) / name) for name in NAMES
                ]
            assert len({tokens for _, _, tokens in results}) == 1, "the formats give other tokens"
            for name, (seconds, mib, _) in zip(NAMES, results, strict=True):
                print(f"{count:,} {kind}, {name}: {seconds:.2f} s, {mib:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
