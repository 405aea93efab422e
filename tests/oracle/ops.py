"""Writes ops.json: PyTorch's value and gradients of every op that elementwise.py lacks, in f64.

python tests/oracle/ops.py

A case's parameters name its inputs. The gradients are those of the sum of each floating output's
elements times cos(1), cos(2), and so on. tests/ops/pytorch_test.cpp has the same cases in Weft.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as f
from reference import write_answers
from torch import Tensor

F64 = torch.float64
Cases = dict[str, Callable[..., Any]]


def draw(seed: int, *shape: int, low: float = -2, high: float = 2) -> Tensor:
    unit = torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=F64)
    return (low + (high - low) * unit).round(decimals=2)


INPUTS = {
    "x": torch.tensor([[-3.5, -0.6, 0.25], [0.9, 4.2, -1.3]], dtype=F64),
    "y": draw(1, 2, 3),
    "row": draw(2, 3),
    "column": draw(3, 2, 1),
    "pair": torch.tensor([0.7, -1.5], dtype=F64),
    "p": draw(4, 2, 3, low=0.05, high=0.95),
    "t": draw(5, 2, 3, low=0, high=1),
    "cube": draw(6, 2, 3, 2),
    "line": draw(7, 7),
    "ties": torch.tensor([[1.0, 3.0, 3.0], [0.0, -2.0, -2.0]], dtype=F64),
    "scores": draw(8, 4, 3),
    "weights": torch.tensor([0.5, -2.0, 1.5, 3.0], dtype=F64),
    "q": draw(9, 1, 3, 2, 2),
    "k": draw(10, 1, 3, 1, 2),
    "v": draw(11, 1, 3, 1, 2),
    "ids": torch.tensor([[2, 0, 2, 2], [1, 1, 0, 2]]),
    "picks": torch.tensor([2, -3, 2]),
    "labels": torch.tensor([2, 0, 1, 2]),
    "halves": torch.tensor([-2.5, -1.5, -0.5, -0.3, 0, 0.5, 1.5, 2.5, 2.7], dtype=F64),
    "signal": draw(12, 2, 2, 7),
    "taps": draw(13, 2, 2, 3),
    "image": draw(14, 1, 2, 5, 4),
    "kernels": draw(15, 2, 2, 3, 2),
    "narrow": draw(16, 4, 1, 2, 2),
    "memory": draw(17, 1, 4, 1, 2),
    "bias": draw(18, 2, 3, 4),
}

MAKING: Cases = {
    "zeros": lambda: torch.zeros(2, 1),
    "ones": lambda: torch.ones(1, 2),
    "full": lambda: torch.full((2,), 1.5),
    "scalar": lambda: torch.tensor(-0.25),
    "arange": lambda: (torch.arange(3), torch.arange(1, 2, 0.3), torch.arange(7, -2, -3)),
    "linspace": lambda: (torch.linspace(-1, 2, 5), torch.linspace(3, 4, 1)),
    "eye": lambda: (torch.eye(2), torch.eye(2, 3)),
    "cast": lambda x: (x.int(), x.bool()),
}

SHAPE: Cases = {
    "reshape": lambda x: x.reshape(3, -1),
    "permute": lambda cube: cube.permute(2, 0, 1),
    "transpose": lambda x: x.T,
    "broadcast_to": lambda column: column.expand(2, 2, 3),
    "squeeze": lambda column: (column.squeeze(-1), column.squeeze()),
    "unsqueeze": lambda row: (row.unsqueeze(0), row.unsqueeze(-1)),
    "flatten": lambda cube: cube.flatten(1),
    "slice": lambda line: (line[1:-2], line[::2], line[1::3], line[4::2], line[3:3]),
    # PyTorch has no negative step, so Python's slices choose the indices.
    "slice_backwards": lambda line: tuple(
        line[list(range(7))[part]] for part in (slice(None, None, -1), slice(-2, 0, -2))
    ),
    "slice_clipped": lambda line: (line[-99:2], line[5:99], line[4:2], line[99:]),
    "slice_update": lambda x, pair: (
        x.slice_scatter(pair.expand(2, 2), 1, 1),
        x.slice_scatter(pair.expand(2, 2), 1, step=2),
    ),
    "index": lambda cube, labels: (cube[1], cube[-1][2], cube[0][labels]),
    "repeat": lambda x: x.repeat_interleave(2, 1),
    "tile": lambda x: (x.tile((2,)), x.repeat(2, 1, 2)),
    "like": lambda x: (torch.zeros_like(x), torch.ones_like(x), torch.full_like(x, 3)),
    "select": lambda cube: cube.select(1, -1),
    "split": lambda x: x.split([1, 2], -1),
    "concatenate": lambda x, column: torch.cat([x, column], -1),
    "stack": lambda x, y: torch.stack([x, y], -1),
    "pad": lambda x: f.pad(x, (2, 1), value=0.5),
    "stop_gradient": lambda x: x * x.detach(),
    "flip": lambda cube: (cube.flip(1), cube.flip(0, 2)),
    "take": lambda cube, picks: cube[:, picks],
    "take_rows": lambda scores, ids: f.embedding(ids, scores),
    "gather": lambda x, ids: x.gather(-1, ids),
    "gather_broadcast": lambda row, ids: torch.take_along_dim(row[None], ids, 1),
    "scatter_add": lambda x, ids, scores: x.scatter_add(1, ids, scores.T[:2]),
    "scatter_add_rows": lambda x, labels, scores: x.T.index_add(0, labels, scores[:, :2]),
    "one_hot": lambda labels: f.one_hot(labels, 3),
    "tril": lambda cube: (cube.tril(), cube.tril(-1)),
    "triu": lambda x: (x.triu(), x.triu(1)),
}

ELEMENTWISE: Cases = {
    "add": lambda x, row: x + row,
    "subtract": lambda x, column: x - column,
    "multiply": lambda row, column: row * column,
    "divide": lambda x, p: x / p,
    "compare": lambda ties: (ties < 1, ties <= 1, ties > 0, ties >= 0, ties == 3, ties != 3),
    "logic": lambda x, y: ((x > 0) & (y > 0), (x > 0) | (y > 0), (x > 0) ^ (y > 0), ~(x > 0)),
    "is_finite": lambda ties: (1 / ties.detach()).isfinite(),
    "where": lambda x, y, row: torch.where(x > 0, y, row),
    "minimum": lambda x, y: torch.minimum(x, y),
    "maximum": lambda x, y: torch.maximum(x, y),
    "pow": lambda p, y: p**y,
    "negate": lambda x: -x,
    "rounding": lambda halves: (halves.floor(), halves.ceil(), halves.round()),
    "remainder": lambda x, y, picks: (x % y, picks % 2, 7 % picks),
    "is_close": lambda x, y: (
        x.isclose(y, rtol=0.5, atol=1),
        x.isclose(x + 1e-5),
        torch.tensor([x.allclose(x * (1 + 5e-6)), x.allclose(y)]),
    ),
}


def recurrence(a: Tensor, b: Tensor, state: Tensor) -> Tensor:
    """h[t] = a[t] · h[t - 1] + b[t] along axis 1."""
    states = []
    for gate, value in zip(a.expand_as(b).unbind(1), b.unbind(1), strict=True):
        state = gate * state + value
        states.append(state)
    return torch.stack(states, 1)


REDUCTIONS: Cases = {
    "sum": lambda cube: (cube.sum(), cube.sum((0, -1), keepdim=True)),
    "mean": lambda cube: (cube.mean(), cube.mean(-2)),
    "prod": lambda cube, ties: (cube.prod(1), ties.prod(1, keepdim=True), ties.prod()),
    "any_and_all": lambda ties: (ties.any(0), ties.all(1), (ties > 2).any(), (ties > 0).all()),
    "max": lambda ties: (ties.amax(-1), ties.argmax(-1)),
    "min": lambda ties: (ties.amin(-1), ties.argmin(-1)),
    "variance": lambda cube: (cube.var(correction=0), cube.var(1, keepdim=True)),
    "standard_deviation": lambda cube: (cube.std((0, 2), correction=0), cube.std()),
    "logsumexp": lambda cube: (cube.logsumexp(1), (cube * 400).logsumexp((0, 2), keepdim=True)),
    "softmax": lambda cube: cube.softmax(1),
    "log_softmax": lambda cube: cube.log_softmax(0),
    "cumulative_sum": lambda cube: cube.cumsum(-2),
    "linear_scan": lambda x, y: recurrence(x, y, torch.zeros(2)),
    "linear_scan_from": lambda column, cube, pair: recurrence(column[..., None], cube, pair),
    "sort": lambda ties: ties.sort(stable=True),
    "top_k": lambda scores: scores.topk(2, 0),
    "matmul": lambda x, cube: x @ cube,
    "matmul_batches": lambda cube, k: cube[:, None] @ k[0].mT,
    "matmul_vectors": lambda row, x, cube: (row @ row, x @ row, row @ cube, cube.mT @ row),
    "linear": lambda scores, x, pair: f.linear(scores, x, pair),
    "project": lambda scores, x, pair: f.linear(scores, x, pair),
    "einsum": lambda x, cube, row: (
        torch.einsum("ij,bjk->bik", x, cube),
        torch.einsum("ji", x),
        torch.einsum("iji->j", cube),
        torch.einsum("...j, j", x, row),
        torch.einsum("ab,b,cba->ca", x, row, cube),
        torch.einsum("i,j", row, row),
        torch.einsum("...jk,...j->...k", cube, row[None]),
    ),
    "layer_norm": lambda x, row, p: f.layer_norm(x, (3,), row, p[0]),
    "rms_norm": lambda x, row: f.rms_norm(x, (3,), row, 1e-5),
    "attention": lambda q, k, v: f.scaled_dot_product_attention(
        q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), is_causal=True, enable_gqa=True
    ).transpose(1, 2),
}


def attend(q: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
    keys = memory.transpose(1, 2)
    return f.scaled_dot_product_attention(
        q.transpose(1, 2), keys, keys.sin(), mask, enable_gqa=True
    ).transpose(1, 2)


SIGNALS: Cases = {
    # The second mask leaves one query of the second head without a key.
    "attention_masked": lambda q, memory, bias: (
        attend(q, memory, bias),
        attend(q, memory, bias > bias[1, 0].max()),
    ),
    "conv1d": lambda signal, taps, pair: (
        f.conv1d(signal, taps),
        f.conv1d(signal, taps, pair, stride=2, padding=3, dilation=2),
    ),
    "conv2d": lambda image, kernels, pair, narrow: (
        f.conv2d(image, kernels, pair, stride=(2, 1), padding=(1, 0), dilation=(1, 2)),
        f.conv2d(image, narrow, stride=3, padding=2, groups=2),
    ),
    "conv_transpose1d": lambda signal, taps, pair: (
        f.conv_transpose1d(signal, taps, pair, stride=2, padding=1, output_padding=1),
        f.conv_transpose1d(signal, taps, padding=5, groups=2, dilation=2),
    ),
    "conv_transpose2d": lambda image, kernels: f.conv_transpose2d(
        image, kernels, stride=(2, 3), padding=(3, 2), output_padding=(0, 1), dilation=(2, 1)
    ),
    # Clamping makes ties, of which the first gets the gradient.
    "max_pool": lambda signal, image: (
        f.max_pool1d(signal, 2, 3, 1, 2, ceil_mode=True),
        f.max_pool2d(image.clamp(max=0).detach() + (image - image.detach()), 3, 2, 1),
        f.max_pool2d(image, 2, ceil_mode=True),
    ),
    "avg_pool": lambda signal, image: (
        f.avg_pool1d(signal, 3),
        f.avg_pool2d(image, 3, 2, 1, ceil_mode=True),
        f.avg_pool2d(image, (2, 3), 2, 1, ceil_mode=True, count_include_pad=False),
    ),
    "adaptive_pool": lambda signal, image: (
        f.adaptive_avg_pool1d(signal, 3),
        f.adaptive_max_pool1d(signal, 9),
        f.adaptive_avg_pool2d(image, (3, 2)),
        f.adaptive_max_pool2d(image, (2, 1)),
    ),
    "interpolate": lambda signal, image: (
        f.interpolate(signal, scale_factor=2),
        f.interpolate(signal, 4, mode="linear", align_corners=True),
        f.interpolate(image, (3, 7)),
        f.interpolate(image, scale_factor=(1, 2), mode="bilinear"),
        f.interpolate(image, (7, 3), mode="bilinear"),
    ),
    "batch_norm": lambda signal, pair, x: (
        f.batch_norm(signal, None, None, pair, x[:, 0], training=True),
        f.batch_norm(x.T, pair.detach(), pair.detach().exp(), pair, eps=0.1),
    ),
    "group_norm": lambda signal, pair, x: (
        f.group_norm(signal, 1, pair, x[:, 0]),
        f.group_norm(signal, 2),
    ),
}


def all_reductions(loss: Callable[..., Tensor], *arguments: Tensor, **options: Any) -> Any:
    return tuple(loss(*arguments, reduction=kind, **options) for kind in ("mean", "sum", "none"))


def weighted(scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """PyTorch weights classes and not rows, so the rows' terms are weighted here."""
    terms = f.cross_entropy(scores, labels, reduction="none", ignore_index=1, label_smoothing=0.2)
    return (terms * weights).sum() / (labels != 1).sum()


def adam(x: Tensor, y: Tensor) -> tuple[Tensor, ...]:
    """Two steps, with the gradients y and y²."""
    parameters = x.detach().clone()
    optimizer = torch.optim.Adam([parameters], lr=0.1, betas=(0.8, 0.9), eps=0.01)
    for gradient in (y, y * y):
        parameters.grad = gradient.detach()
        optimizer.step()
    state = optimizer.state[parameters]
    return parameters, state["exp_avg"], state["exp_avg_sq"]


LOSSES: Cases = {
    "mse_loss": lambda x, y: all_reductions(f.mse_loss, x, y),
    "binary_cross_entropy": lambda p, t: all_reductions(f.binary_cross_entropy, p, t),
    "binary_cross_entropy_with_logits": lambda x, t: all_reductions(
        f.binary_cross_entropy_with_logits, x, t
    ),
    "kl_div": lambda x, t, y: (
        f.kl_div(x, t, reduction="batchmean"),
        f.kl_div(x, t, reduction="mean"),
        f.kl_div(x, y, reduction="none", log_target=True),
    ),
    "nll_loss": lambda scores, labels: all_reductions(f.nll_loss, scores, labels, ignore_index=0),
    "cross_entropy": lambda scores, labels: f.cross_entropy(scores, labels, reduction="none"),
    "cross_entropy_loss": lambda scores, labels: all_reductions(
        f.cross_entropy, scores, labels, ignore_index=2, label_smoothing=0.1
    ),
    "cross_entropy_weighted": weighted,
    "classifier_loss": lambda scores, labels: f.cross_entropy(
        scores @ scores.T, labels, reduction="sum"
    ),
    "categorical_log_probability": lambda scores, labels: torch.distributions.Categorical(
        logits=scores
    ).log_prob(labels),
    "categorical_entropy": lambda scores: torch.distributions.Categorical(logits=scores).entropy(),
    "checked_cross_entropy_terms": lambda p, t: (
        -t * p.log(),
        f.binary_cross_entropy(p, t, reduction="none"),
    ),
    "checked_adam_step": adam,
}


def stored(x: Tensor) -> dict[str, Any]:
    return {"shape": list(x.shape), "values": (x.flatten() + 0).tolist()}


def answer(case: Callable[..., Any]) -> dict[str, Any]:
    names = list(inspect.signature(case).parameters)
    inputs = [INPUTS[name].clone() for name in names]
    floats = [x.requires_grad_() for x in inputs if x.is_floating_point()]
    result = case(*inputs)
    outputs = [result] if isinstance(result, Tensor) else list(result)
    found = {"of": names, "outputs": [stored(output) for output in outputs]}
    terms = [
        (y.flatten() * torch.arange(1.0, y.numel() + 1).cos()).sum()
        for y in outputs
        if y.requires_grad
    ]
    if terms:
        gradients = torch.autograd.grad(torch.stack(terms).sum(), floats, materialize_grads=True)
        found["gradients"] = [gradient.flatten().tolist() for gradient in gradients]
    return found


def main() -> None:
    torch.set_default_dtype(F64)
    inputs = {name: stored(x) | {"floats": x.is_floating_point()} for name, x in INPUTS.items()}
    cases = MAKING | SHAPE | ELEMENTWISE | REDUCTIONS | SIGNALS | LOSSES
    answers = {name: answer(case) for name, case in cases.items()}
    write_answers(Path(__file__), {"inputs": inputs} | answers)


if __name__ == "__main__":
    main()
