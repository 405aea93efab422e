"""Checks that PEFT loads the adapters that Weft trains, and that Weft loads and merges PEFT's.

python tests/oracle/check_adapters.py build/release/bin/weft
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from check_trained import CORPUS, RECIPE, TEXT, TOLERANCE, run_weft
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model
from reference import logprobs
from transformers import AutoModelForCausalLM, AutoTokenizer

PRESETS = ["char-small", "smollm2-135m --tokenizer char --heads 6 --batch 12"]
LORA = "--lora 4 --lora-alpha 24 --steps 10 --warmup 1 --lr 0.05 --val-fraction 0"
# An adapter that changed less than this would pass if it were ignored.
LEAST_EFFECT = 0.1


def distance(first: list[float], second: list[float]) -> float:
    return max(abs(a - b) for a, b in zip(first, second, strict=True))


def comparisons(program: str, preset: str, folder: Path) -> Iterator[tuple[str, float]]:
    base, gguf, ours, theirs, merged = (
        str(folder / name) for name in ("base", "base.gguf", "ours", "theirs", "merged")
    )
    data = ["--data", str(CORPUS)]
    run_weft(program, "train", *f"--preset {preset} {RECIPE}".split(), *data, "--out", base)
    tokenizer: Any = AutoTokenizer.from_pretrained(base)

    def load(path: str) -> Any:
        return AutoModelForCausalLM.from_pretrained(path)

    def convert(model: str, out: str) -> None:
        command = [program, "convert", "--model", model, "--type", "f32", "--out", out]
        subprocess.run([*command, "--overwrite"], check=True)

    def python_scores(model: Any) -> list[float]:
        context = model.config.max_position_embeddings
        return logprobs(model.eval(), tokenizer(TEXT).input_ids, context, context)

    def difference(model: Any, adapter: str) -> float:
        expected = python_scores(model)
        untuned = load(base)
        untuned.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        if distance(expected, python_scores(untuned)) < LEAST_EFFECT:
            sys.exit(f"{preset}: the adapter in {adapter} changes too little to be checked")
        actual = run_weft(program, "score", "--model", adapter, "--text", TEXT)
        return distance(actual["logprobs"], expected)

    # GGUF orders a llama's queries and keys in its own way, and PEFT's base does not.
    convert(base, gguf)
    run_weft(program, "train", "--model", gguf, *LORA.split(), *data, "--out", ours)
    yield "ours from a GGUF, in PEFT", difference(PeftModel.from_pretrained(load(base), ours), ours)

    flags = [*LORA.split(), "--lora-targets", "1.mlp", "--overwrite"]
    run_weft(program, "train", "--model", base, *flags, *data, "--out", ours)
    auto: Any = AutoPeftModelForCausalLM
    yield "ours for one layer, in PEFT", difference(auto.from_pretrained(ours), ours)

    torch.manual_seed(0)
    config = LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
    model: Any = get_peft_model(load(base), config)
    model.save_pretrained(theirs)
    yield "PEFT's, in Weft", difference(model, theirs)
    convert(theirs, merged)
    yield "PEFT's, merged by Weft", distance(python_scores(load(merged)), python_scores(model))

    tokens = sorted(set(tokenizer(TEXT).input_ids))[::-4]
    flags = [*LORA.split(), "--lora-tokens", ",".join(map(str, tokens)), "--overwrite"]
    run_weft(program, "train", "--model", base, *flags, *data, "--out", ours)
    yield "ours with rows of tokens, in PEFT", difference(auto.from_pretrained(ours), ours)

    config = LoraConfig(r=4, target_modules="all-linear", trainable_token_indices=tokens)
    model = get_peft_model(load(base), config)
    for name, rows in model.named_parameters():
        if "trainable_tokens_delta" in name:
            torch.nn.init.normal_(rows, std=0.1)
    model.save_pretrained(theirs)
    yield "PEFT's with rows of tokens, in Weft", difference(model, theirs)

    embedding, norm = ("wte", "ln_f") if "char-small" in preset else ("embed_tokens", "norm")
    block = "c_fc" if "char-small" in preset else "up_proj"
    longer = str(folder / "longer")
    grown: Any = AutoTokenizer.from_pretrained(base)
    grown.add_tokens(["main"])
    grown.save_pretrained(longer)
    for what, more in {
        "the tables": f"--lora-targets {block},{embedding},lm_head --lora-dropout 0.1 --lr 0.01",
        "whole modules": f"--lora-whole {embedding},{norm} --lr 0.01",
        "an added token": f"--tokenizer {longer} --lora-tokens {len(tokenizer)}",
    }.items():
        tokenizer = grown if "added" in what else tokenizer
        flags = [*LORA.split(), *more.split(), "--overwrite"]
        run_weft(program, "train", "--model", base, *flags, *data, "--out", ours)
        yield f"ours with {what}, in PEFT", difference(auto.from_pretrained(ours), ours)

    for what, settings in {
        "an added token": {},
        "the tables": {"target_modules": [block, embedding, "lm_head"]},
        "a whole head": {"modules_to_save": ["lm_head", norm]},
        "a whole embedding": {"modules_to_save": [embedding]},
    }.items():
        resized = load(base)
        resized.resize_token_embeddings(len(grown), mean_resizing=False)
        model = get_peft_model(
            resized, LoraConfig(**{"r": 4, "target_modules": [block]} | settings)
        )
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.data += 0.05 * torch.randn_like(parameter)
        model.save_pretrained(theirs)
        grown.save_pretrained(theirs)
        yield f"PEFT's with {what}, in Weft", difference(model, theirs)
        convert(theirs, merged)
        yield "  merged by Weft", distance(python_scores(load(merged)), python_scores(model))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", help="the weft program")
    program = parser.parse_args().weft
    warnings.filterwarnings("ignore", category=UserWarning, module="peft")
    warnings.filterwarnings("error", message=".*(missing adapter keys|Unexpected keyword).*")
    differences = []
    for preset in PRESETS:
        with tempfile.TemporaryDirectory() as folder:
            for what, difference in comparisons(program, preset, Path(folder)):
                print(f"{preset}: {what}: log-probabilities are within {difference:.1e}")
                differences.append(difference)
    sys.exit(0 if all(difference <= TOLERANCE for difference in differences) else 1)


if __name__ == "__main__":
    main()
