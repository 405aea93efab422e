"""Writes optimizers.json: where PyTorch's optimisers take four parameters in six steps.

python tests/oracle/optimizers.py
"""

from collections.abc import Callable
from pathlib import Path
from unittest import mock

import torch
from reference import write_answers
from torch.optim import SGD, Adam, AdamW, Muon, Optimizer

SHAPES = [(3, 5), (3, 5), (6, 2), (4,)]
RATE = 0.05
Parameters = list[torch.Tensor]


def wave(shape: tuple[int, ...], phase: int) -> torch.Tensor:
    index = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return torch.sin(0.7 * index**2 + phase).float().reshape(shape)


def by_rank(parameters: Parameters) -> list[dict[str, object]]:
    return [{"params": parameters[:3]}, {"params": parameters[3:], "weight_decay": 0}]


def muon(parameters: Parameters) -> list[Optimizer]:
    return [
        Muon(parameters[:3], RATE, adjust_lr_fn="match_rms_adamw"),
        AdamW(parameters[3:], RATE, weight_decay=0),
    ]


def train(make: Callable[[Parameters], list[Optimizer]]) -> list[float]:
    parameters = [wave(shape, i).requires_grad_() for i, shape in enumerate(SHAPES)]
    optimizers = make(parameters)
    for step in range(1, 7):
        for i, parameter in enumerate(parameters):
            parameter.grad = parameter.detach() - wave(SHAPES[i], 10 * step + i)
        torch.nn.utils.clip_grad_norm_(parameters, 5)
        for optimizer in optimizers:
            optimizer.step()
    return torch.cat([parameter.flatten() for parameter in parameters]).tolist()


def main() -> None:
    answers = {
        "sgd": train(lambda p: [SGD(by_rank(p), RATE)]),
        "momentum": train(lambda p: [SGD(by_rank(p), RATE, 0.9, weight_decay=0.1)]),
        "nesterov": train(lambda p: [SGD(by_rank(p), RATE, 0.9, nesterov=True)]),
        "adam": train(lambda p: [Adam(by_rank(p), RATE, weight_decay=0.1)]),
        "adamw": train(lambda p: [AdamW(by_rank(p), RATE, weight_decay=0.1)]),
        "muon": train(muon),
    }
    # PyTorch orthogonalises in bf16. Without that rounding, its answer holds to many more digits.
    with mock.patch.object(torch, "bfloat16", torch.float32):
        answers["muon_in_f32"] = train(muon)
    write_answers(Path(__file__), answers)


if __name__ == "__main__":
    main()
