"""Writes elementwise.json: PyTorch's functions of one float, with two derivatives, in f64.

python tests/oracle/elementwise.py
"""

from collections.abc import Callable
from pathlib import Path

import torch
from reference import write_answers
from torch.nn import functional

# Each is exact in f32. The kinks are among them, except for those of clamp and ELU: there Weft
# takes the derivatives of one side, where PyTorch gives zero.
POINTS = [-9, -3, -1.25, -1, -0.375, 0, 0.015625, 0.75, 2, 3, 7.5]

Function = Callable[[torch.Tensor], torch.Tensor]
FUNCTIONS: dict[str, Function] = {
    "abs": torch.abs,
    "sign": torch.sign,
    "step": lambda x: (x > 0).double(),
    "clamp": lambda x: torch.clamp(x, -1.125, 2.5),
    "square": torch.square,
    "cube": lambda x: x**3,
    "sqrt": lambda x: torch.sqrt(x + 10),
    "rsqrt": lambda x: torch.rsqrt(x + 10),
    "exp": torch.exp,
    "expm1": torch.expm1,
    "log": lambda x: torch.log(x + 10),
    "log1p": lambda x: torch.log1p(x / 10),
    "sin": torch.sin,
    "cos": torch.cos,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
    "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "gelu_erf": functional.gelu,
    "gelu_quick": lambda x: x * torch.sigmoid(1.702 * x),
    "relu": functional.relu,
    "leaky_relu": lambda x: functional.leaky_relu(x, 0.2),
    "elu": lambda x: functional.elu(x - 0.125, 1.5),
    "softplus": functional.softplus,
    # Its own kernel has the slope 1/6 only to f32's precision.
    "hard_sigmoid": lambda x: functional.relu6(x + 3) / 6,
    "hard_swish": functional.hardswish,
}


def slope(y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    if not y.requires_grad:
        return torch.zeros_like(x)
    return torch.autograd.grad(y.sum(), x, create_graph=True, materialize_grads=True)[0]


def main() -> None:
    answers: dict[str, object] = {"points": POINTS}
    x = torch.tensor(POINTS, dtype=torch.float64, requires_grad=True)
    for name, function in FUNCTIONS.items():
        y = function(x)
        first = slope(y, x)
        answers[name] = torch.cat([y, first, slope(first, x)]).tolist()
    write_answers(Path(__file__), answers, digits=15)


if __name__ == "__main__":
    main()
