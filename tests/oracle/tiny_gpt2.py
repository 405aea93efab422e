"""Writes tiny_gpt2.json: what transformers and PyTorch compute for the tests' tiny GPT-2.

python tests/oracle/tiny_gpt2.py
"""

from pathlib import Path
from typing import Any

import torch
from reference import logprobs, write_answers
from transformers import GPT2Config, GPT2LMHeadModel

IDS = [1, 7, 30, 4, 4, 19, 2, 11]
TARGETS = [7, 30, 4, 4, 19, 2, 11, 5]
VOCABULARY = 31


def formula(name: str, count: int) -> torch.Tensor:
    """The weights, which tiny_gpt2.cpp computes too, so that no file has to hold them."""
    salt = sum((place + 1) * byte for place, byte in enumerate(name.encode()))
    index = torch.arange(count, dtype=torch.float64)
    centre = 1.0 if ("ln_" in name or "norm" in name) and name.endswith("weight") else 0.0
    return (centre + 0.4 * torch.sin(salt + 0.37 * index + 0.11 * index * index)).float()


def tokens(count: int, salt: int) -> list[int]:
    return [(salt + 3 * i + i * i * (salt + 1) // 5) % VOCABULARY for i in range(count)]


def build() -> Any:
    sizes = {"n_layer": 2, "n_head": 2, "n_embd": 16, "n_positions": 16, "vocab_size": VOCABULARY}
    config = GPT2Config.from_dict(sizes | {"bos_token_id": None, "eos_token_id": None})
    model: Any = GPT2LMHeadModel(config)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.copy_(formula(name, parameter.numel()).view_as(parameter))
    return model.eval()


def mean_loss(model: Any, ids: torch.Tensor, targets: torch.Tensor) -> Any:
    return torch.nn.functional.cross_entropy(model(ids).logits.flatten(0, 1), targets.flatten())


def forward_and_backward() -> dict[str, Any]:
    model = build()
    loss = mean_loss(model, torch.tensor([IDS]), torch.tensor([TARGETS]))
    loss.backward()
    return {
        "logits": model(torch.tensor([IDS])).logits.flatten().tolist(),
        "loss": loss.item(),
        "gradient_norms": {name: p.grad.norm().item() for name, p in model.named_parameters()},
    }


def train(model: Any) -> dict[str, Any]:
    groups = [
        {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=0.01, betas=(0.9, 0.99))
    losses, norms = [], []
    for step in range(10):
        batch = torch.tensor([tokens(9, 4 * (step % 2) + row) for row in range(4)])
        optimizer.zero_grad()
        loss = mean_loss(model, batch[:, :-1], batch[:, 1:])
        loss.backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item())
        optimizer.step()
        losses.append(loss.item())
    return {"training_losses": losses, "training_norms": norms}


def infer() -> dict[str, Any]:
    model = build()

    def greedy(penalty: float) -> Any:
        prompt = torch.tensor([IDS[:3]])
        ids = model.generate(prompt, max_new_tokens=13, do_sample=False, repetition_penalty=penalty)
        return ids[0, 3:].tolist()

    text = tokens(30, 2)
    return {
        "greedy": greedy(1.0),
        "greedy_with_penalty_2": greedy(2.0),
        "logprobs_context_8_stride_8": logprobs(model, text, 8, 8),
        "logprobs_context_8_stride_3": logprobs(model, text, 8, 3),
    }


if __name__ == "__main__":
    write_answers(Path(__file__), forward_and_backward() | train(build()) | infer())
