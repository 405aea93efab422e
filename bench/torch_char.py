"""Trains the `char` recipe in PyTorch with bf16, and reports as `weft train` does.

    python3 bench/torch_char.py tinyshakespeare.txt

It is a program of its own, so that its time includes its start. It evaluates as often as Weft's
`modern` recipe, on the same whole last tenth of the text.
"""

import argparse
import math
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

import presets
import torch_peer
from torch_peer import DEVICE

STEPS, WARMUP, RATE, DROPOUT = 5000, 100, 1e-3, 0.2
EVALUATE_EVERY = 50


def rate_at(step: int) -> float:
    if step <= WARMUP:
        return RATE * step / WARMUP
    return RATE * (0.55 + 0.45 * math.cos(math.pi * (step - WARMUP) / (STEPS - WARMUP)))


def validation_loss(model: nn.Module, windows: Tensor, batch: int) -> float:
    model.eval()
    with torch.no_grad(), torch.autocast(DEVICE, torch.bfloat16):
        losses = [model(part[:, :-1], part[:, 1:]) * len(part) for part in windows.split(batch)]
    model.train()
    return float(torch.stack(losses).sum()) / len(windows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--toy", action="store_true", help="a tiny model")
    options = parser.parse_args()
    preset = presets.TOY if options.toy else presets.CHAR

    text = torch.frombuffer(bytearray(options.text.read_bytes()), dtype=torch.uint8)
    ids = text.to(DEVICE).unique(return_inverse=True)[1]
    kept = int(0.9 * len(ids))
    training = ids[:kept].unfold(0, preset.context + 1, 1)
    validation = ids[kept:].unfold(0, preset.context + 1, preset.context)

    with torch.device(DEVICE):
        model = torch_peer.Gpt2(preset, DROPOUT)
    optimizer = torch_peer.adamw(model, betas=(0.9, 0.99))
    for step in range(1, STEPS + 1):
        for group in optimizer.param_groups:
            group["lr"] = rate_at(step)
        rows = training[torch.randint(len(training), (preset.batch,), device=DEVICE)]
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = model(rows[:, :-1], rows[:, 1:])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if step % EVALUATE_EVERY == 0:
            held_out = validation_loss(model, validation, preset.batch)
            print(f"step {step}  validation loss {held_out:.4f}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
