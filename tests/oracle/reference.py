"""What the oracle scripts share."""

import json
from pathlib import Path
from typing import Any

import torch


def logprobs(model: Any, ids: list[int], context: int, stride: int) -> list[float]:
    """ln p of each token after the first, from the first sliding window that predicts it."""
    found: dict[int, float] = {}
    for start in range(0, len(ids) - 1, stride):
        window = torch.tensor(ids[start : start + context + 1])
        with torch.no_grad():
            logits = model(window[None, :-1]).logits[0]
        losses = torch.nn.functional.cross_entropy(logits, window[1:], reduction="none")
        for place, loss in enumerate(losses.tolist(), start):
            found.setdefault(place, -loss)
    return list(found.values())


def write_answers(script: Path, answers: dict[str, Any], digits: int = 7) -> None:
    """Writes the JSON file beside `script`: an answer to a line, `digits` to a number."""
    rounded = json.loads(json.dumps(answers), parse_float=lambda x: float(f"{float(x):.{digits}g}"))
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in rounded.items()]
    script.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
