"""Checks that lm-evaluation-harness gets from `weft serve` what it gets through transformers.

python tests/server/check_harness.py build/release/bin/weft
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import lm_eval

TOLERANCE = 1e-3
RECIPE = "--layers 2 --width 48 --context 64 --steps 200 --lr 0.01 --tokenizer bpe:300"
# The model learns to end its text after an answer, so the one token that the harness has the
# server draw is often the end of text. Some answers are one token, and some are several.
FACTS = {"grass": "green", "snow": "white", "coal": "black", "the sky": "blue", "blood": "red"}
CHOICES = [*FACTS.values(), "e", "greenish blue"]


def write_lines(path: Path, records: list[dict[str, Any]]) -> None:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def log_likelihoods(model: str, arguments: dict[str, Any], questions: Path) -> list[float]:
    task = {
        "task": "colours",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(questions)}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "The colour of {{thing}} is",
        "doc_to_choice": CHOICES,
        "doc_to_target": "answer",
        "metric_list": [{"metric": "acc"}],
    }
    results = lm_eval.simple_evaluate(
        model=model, model_args=arguments, tasks=[task], device="cpu", bootstrap_iters=0
    )
    return [
        score for sample in results["samples"]["colours"] for score, _ in sample["filtered_resps"]
    ]


def served_log_likelihoods(program: str, model: str, questions: Path) -> list[float]:
    command = [program, "serve", "--model", model, "--port", "0", "--device", "cpu"]
    with subprocess.Popen(
        [*command, "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            assert server.stdout is not None
            url = json.loads(server.stdout.readline())["url"] + "/completions"
            arguments = {"model": model, "base_url": url, "max_length": 64}
            return log_likelihoods("local-completions", arguments, questions)
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", help="the weft program")
    program = parser.parse_args().weft
    with tempfile.TemporaryDirectory() as parent:
        model, texts, questions = (Path(parent) / name for name in ("model", "a.jsonl", "q.jsonl"))
        facts = [{"text": f"The colour of {thing} is {colour}"} for thing, colour in FACTS.items()]
        write_lines(texts, facts * 50)
        write_lines(questions, [{"thing": thing, "answer": i} for i, thing in enumerate(FACTS)])
        flags = [*RECIPE.split(), "--data", str(texts), "--out", str(model), "--device", "cpu"]
        subprocess.run([program, "train", *flags], check=True, stdout=subprocess.DEVNULL)
        expected = log_likelihoods("hf", {"pretrained": str(model), "dtype": "float32"}, questions)
        actual = served_log_likelihoods(program, str(model), questions)

    difference = max(abs(a - b) for a, b in zip(actual, expected, strict=True))
    print(f"{len(actual)} log-likelihoods are within {difference:.1e} of transformers'")
    sys.exit(0 if difference <= TOLERANCE else 1)


if __name__ == "__main__":
    main()
