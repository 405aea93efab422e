"""Checks the figures of `weft eval` against PyTorch, for a model beside its quantised copy.

python tests/oracle/check_eval.py build/release/bin/weft
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from check_trained import run_weft
from transformers import AutoModelForCausalLM, AutoTokenizer

WEFT = sys.argv[1]
RECORDS = [{"prompt": f"{a}+{b}=", "completion": str(a + b)} for a in range(12) for b in range(3)]
RECIPE = "--preset modern --layers 2 --width 64 --heads 2 --context 32 --steps 150 --batch 6"
MOST_TOKENS = 4


def figures(model: Any, reference: Any, tokenizer: Any) -> tuple[dict[str, float], list[str]]:
    terms: dict[str, list[Any]] = {"loss": [], "token_accuracy": [], "kl": [], "same_top_token": []}
    replies = []
    for record in RECORDS:
        prompt = tokenizer(record["prompt"]).input_ids
        targets = torch.tensor([*tokenizer(record["completion"]).input_ids, tokenizer.eos_token_id])
        ids = torch.cat([torch.tensor(prompt), targets[:-1]])[None]
        p, q = (m(ids).logits[0, len(prompt) - 1 :].log_softmax(-1) for m in (model, reference))
        terms["loss"].append(torch.nn.functional.nll_loss(p, targets, reduction="none"))
        terms["token_accuracy"].append(p.argmax(-1) == targets)
        terms["kl"].append(
            torch.nn.functional.kl_div(p, q, reduction="none", log_target=True).sum(-1)
        )
        terms["same_top_token"].append(p.argmax(-1) == q.argmax(-1))
        whole = model.generate(ids[:, : len(prompt)], max_new_tokens=MOST_TOKENS, do_sample=False)
        replies.append(tokenizer.decode(whole[0, len(prompt) :], skip_special_tokens=True))
    means = {name: torch.cat(parts).float().mean().item() for name, parts in terms.items()}
    matches = sum(a == b["completion"] for a, b in zip(replies, RECORDS, strict=True))
    return means | {"exact_match": matches / len(RECORDS)}, replies


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, original, blocks, rounded, out = (
            f"{folder}/{name}" for name in ("sums.json", "original", "q4.gguf", "rounded", "out")
        )
        Path(data).write_text(json.dumps(RECORDS))
        run_weft(
            WEFT, "train", *RECIPE.split(), "--data", data, "--val-fraction", "0", "--out", original
        )
        for source, kind, result in ((original, "q4_0", blocks), (blocks, "f32", rounded)):
            subprocess.run([WEFT, "convert", source, "--type", kind, "--out", result], check=True)
        flags = ["--data", data, "--max-tokens", str(MOST_TOKENS), "--out", out]
        actual = run_weft(WEFT, "eval", rounded, "--against", original, *flags)
        ours = [json.loads(line)["reply"] for line in Path(out).read_text().splitlines()]
        models = [AutoModelForCausalLM.from_pretrained(path) for path in (rounded, original)]
        with torch.no_grad():
            expected, replies = figures(
                models[0], models[1], AutoTokenizer.from_pretrained(original)
            )

    assert 0 < expected["exact_match"] < 1 and expected["kl"] > 2e-4, f"too easy: {expected}"
    assert ours == replies, f"{ours} are not {replies}"
    for name, value in expected.items():
        print(f"eval's {name} is {actual[name]:.6f}, and PyTorch's {value:.6f}")
        assert abs(actual[name] - value) < 2e-6


if __name__ == "__main__":
    main()
