"""PyTorch's side of the comparisons: cuBLAS products, and training steps, in full and with LoRA."""

import functools
import gc
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from presets import LORA_RANK, Llama, Preset

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROUNDS = 7


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def release_memory() -> None:
    gc.collect()
    if DEVICE == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def median_seconds(work: Callable[[], object], warmup: float, timed: float) -> float:
    """As `weft bench` measures: rounds of many calls, with one wait at the end of each."""
    calls = 1

    def run_for(duration: float) -> list[float]:
        nonlocal calls
        seconds_per_call: list[float] = []
        end = time.perf_counter() + duration
        while not seconds_per_call or time.perf_counter() < end:
            start = time.perf_counter()
            for _ in range(calls):
                work()
            synchronize()
            seconds_per_call.append((time.perf_counter() - start) / calls)
            calls = max(1, min(math.ceil(timed / ROUNDS / seconds_per_call[-1]), 4 * calls))
        return seconds_per_call

    run_for(warmup)
    return statistics.median(run_for(timed))


def product_seconds(shape: dict[str, Any], half: bool, warmup: float, timed: float) -> float:
    """One of the `shapes` that `weft bench matmul --json` lists. Sums are f32, and TF32 is off."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    kind = {"dtype": torch.float16 if half else torch.float32, "device": DEVICE}

    def operand(rows: int, columns: int, layout: str) -> Tensor:
        if layout == "T":
            return operand(columns, rows, "N").T
        return torch.rand(rows, columns, **kind) * 2 - 1

    a = operand(shape["m"], shape["k"], shape["layout"][0])
    b = operand(shape["k"], shape["n"], shape["layout"][1])
    c = torch.mm(a, b)
    return median_seconds(functools.partial(torch.mm, a, b, out=c), warmup, timed)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.heads = heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(approximate="tanh"),
            nn.Linear(4 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, 2)
        )
        rate = self.dropout.p if self.training else 0.0
        attended = functional.scaled_dot_product_attention(q, k, v, dropout_p=rate, is_causal=True)
        x = x + self.dropout(self.out(attended.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.mlp(x))


class Gpt2(nn.Module):
    def __init__(self, preset: Preset, dropout: float = 0.0) -> None:
        super().__init__()
        # Rows beyond the vocabulary make the classifier's products aligned, and much faster.
        self.tokens = nn.Embedding(math.ceil(preset.vocabulary / 64) * 64, preset.width)
        self.positions = nn.Parameter(torch.empty(preset.context, preset.width))
        blocks = (Block(preset.width, preset.heads, dropout) for _ in range(preset.layers))
        self.body = nn.Sequential(nn.Dropout(dropout), *blocks, nn.LayerNorm(preset.width))
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            elif name.endswith(("out.weight", "mlp.3.weight")):
                nn.init.normal_(parameter, std=0.02 / math.sqrt(2 * preset.layers))

    def forward(self, ids: Tensor, targets: Tensor) -> Tensor:
        logits = functional.linear(self.body(self.tokens(ids) + self.positions), self.tokens.weight)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def adamw(model: nn.Module, betas: tuple[float, float]) -> torch.optim.AdamW:
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=1e-4, betas=betas, fused=True)


@dataclass(frozen=True)
class Training:
    tokens_per_second: float
    peak_bytes: int
    first_step_seconds: float  # Without the start of Python and of PyTorch.


def measure(
    step: Callable[[], None], tokens: int, start: float, warmup: float, timed: float
) -> Training:
    step()
    synchronize()
    first_step_seconds = time.perf_counter() - start
    seconds = median_seconds(step, warmup, timed)
    peak_bytes = torch.cuda.max_memory_allocated() if DEVICE == "cuda" else 0
    return Training(tokens / seconds, peak_bytes, first_step_seconds)


@functools.cache
def training(preset: Preset, mode: str, warmup: float, timed: float) -> Training:
    """`mode` is "f32", "bf16" or "compiled", which is bf16 under torch.compile."""
    torch.set_float32_matmul_precision("highest")
    release_memory()
    start = time.perf_counter()
    with torch.device(DEVICE):
        model = Gpt2(preset)
        ids, targets = torch.randint(preset.vocabulary, (2, preset.batch, preset.context))
    optimizer = adamw(model, betas=(0.9, 0.95))
    loss_of = torch.compile(model, dynamic=False) if mode == "compiled" else model

    def step() -> None:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=mode != "f32"):
            loss = loss_of(ids, targets)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return measure(step, preset.batch * preset.context, start, warmup, timed)


@functools.cache
def lora_training(shape: Llama, warmup: float, timed: float) -> Training:
    """As transformers' Trainer does it with bf16=True: a bf16 base, and an f32 adapter."""
    import peft
    import transformers

    release_memory()
    start = time.perf_counter()
    config = transformers.AutoConfig.for_model(
        "llama",
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.kv_heads,
        hidden_size=shape.width,
        intermediate_size=shape.hidden,
        vocab_size=shape.vocabulary,
        tie_word_embeddings=True,
        use_cache=False,
    )
    auto: Any = transformers.AutoModelForCausalLM
    with torch.device(DEVICE):
        base = auto.from_config(config, dtype=torch.bfloat16, attn_implementation="sdpa")
        ids = torch.randint(shape.vocabulary, (shape.batch, shape.context))
    lora = peft.LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear")
    model = peft.get_peft_model(base, lora).train()
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1e-4, betas=(0.9, 0.95), fused=True)

    def step() -> None:
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return measure(step, shape.batch * shape.context, start, warmup, timed)
