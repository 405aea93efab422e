"""Trains small models with Weft, and checks that transformers loads them and scores a text alike.

python tests/oracle/check_trained.py build/release/bin/weft
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from reference import logprobs
from transformers import AutoModelForCausalLM, AutoTokenizer

TOLERANCE = 1e-3
CORPUS = Path(__file__)
TEXT = "def main() -> None:\n    model = load(folder)  # and score a text alike"
PRESETS = ["char-small", "modern", "smollm2-135m --tokenizer char --heads 6 --batch 12"]
RECIPE = "--layers 2 --width 48 --context 32 --steps 60 --warmup 5 --lr 0.01"


def run_weft(program: str, *arguments: str) -> Any:
    command = [program, *arguments, "--device", "cpu", "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def transformers_logprobs(folder: str) -> list[float]:
    loaded: Any = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    model, problems = loaded
    if any(problems.values()):
        sys.exit(f"transformers did not load the folder as it is: {problems}")
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    context = model.config.max_position_embeddings
    return logprobs(model, tokenizer(TEXT).input_ids, context, context)


def largest_difference(program: str, preset: str) -> float:
    with tempfile.TemporaryDirectory() as parent:
        folder = str(Path(parent) / "model")
        recipe = f"--preset {preset} {RECIPE}".split()
        run_weft(program, "train", *recipe, "--data", str(CORPUS), "--out", folder)
        actual = run_weft(program, "score", "--model", folder, "--type", "f32", "--text", TEXT)
        expected = transformers_logprobs(folder)

    difference: float = max(abs(a - b) for a, b in zip(actual["logprobs"], expected, strict=True))
    print(f"{preset}: log-probabilities are within {difference:.1e} of transformers'")
    return difference


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", help="the weft program")
    program = parser.parse_args().weft
    differences = [largest_difference(program, preset) for preset in PRESETS]
    sys.exit(0 if all(difference <= TOLERANCE for difference in differences) else 1)


if __name__ == "__main__":
    main()
