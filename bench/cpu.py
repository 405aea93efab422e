"""Times Weft's CPU backend and its peers in one run, on the same threads, and prints their ratios.

    cmake --build --preset release --target weft_cli cpu_probe
    python3 bench/cpu.py --llama-bench llama-bench gemm decode-q4

Weft and the peer take turns, and the turn with the median ratio counts.
With no names, all rows run.
"""

import argparse
import dataclasses
import functools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama_peer
import presets
from compare import DECODED, PROMPT, Figure
from presets import Preset

GEMM_SIZE = 1024
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
CHAIN_COUNT = 2**24
CHAR_SMALL = dataclasses.replace(presets.TOY, batch=12)
SHORT_GPT2 = dataclasses.replace(presets.GPT2, batch=4, context=64)


class Bench:
    """Its methods that return a figure are one turn of a row."""

    def __init__(self, options: argparse.Namespace, models: Path) -> None:
        self.options = options
        self.models = models
        self.warmup: float = options.warmup
        self._model = functools.cache(self._checked_model)

    def gemm(self) -> Figure:
        import torch_peer

        giga = 2 * GEMM_SIZE**3 / 1e9
        ours = giga / self._probe("gemm", *self._durations())
        shape = {**dict.fromkeys("mnk", GEMM_SIZE), "layout": "NN"}
        theirs = giga / torch_peer.product_seconds(shape, False, *self._durations())
        return Figure("GEMM f32, 1024^3", "GFLOP/s", ours, "PyTorch", theirs)

    def chain(self) -> Figure:
        import torch

        import torch_peer

        ours = self._probe("chain", *self._durations())
        x, y = torch.rand(2, CHAIN_COUNT) * 2 - 1
        theirs = torch_peer.median_seconds(
            lambda: (((x * y + 0.5).tanh() * x.sigmoid() - y).abs() + 1).sqrt() * x,
            *self._durations(),
        )
        millions = CHAIN_COUNT / 1e6
        return Figure("ten elementwise ops", "M/s", millions / ours, "PyTorch", millions / theirs)

    def train(self, preset: Preset) -> Figure:
        """`weft bench` fails if a gradient is not finite."""
        import torch_peer

        size = ["--batch", str(preset.batch), "--context", str(preset.context)]
        ours = self._weft("train", "--preset", preset.name, *size)["tokens_per_second"]
        torch_peer.training.cache_clear()
        theirs = torch_peer.training(preset, "f32", *self._durations()).tokens_per_second
        what = f"train {preset.name}, {preset.batch} x {preset.context}"
        return Figure(what, "tokens/s", ours, "PyTorch", theirs)

    def infer(self, work: str, kind: str, preset: str = "smollm2-135m") -> Figure:
        model = str(self._model(preset, kind))
        tokens = DECODED if work == "decode" else PROMPT
        ours = self._weft(work, "--model", model, "--context", str(tokens + 1))["tokens_per_second"]
        threads = str(self.options.threads)
        theirs, _ = llama_peer.tokens_per_second(
            [self.options.llama_bench, "-m", model, "-ngl", "0", "-t", threads, "-r", "1"],
            work,
            tokens,
            warmup=self.warmup,
            timed=self.options.seconds,
            timeout=self.options.timeout,
        )
        return Figure(f"{work} {preset} {kind}", "tokens/s", ours, "llama.cpp", theirs)

    def decode_f16(self) -> Figure:
        """A token reads each matrix once, and of the positions only one row."""
        gpt2 = presets.GPT2
        weight_bytes = 2 * gpt2.width * (12 * gpt2.layers * gpt2.width + gpt2.vocabulary)
        report = self._weft("decode", "--model", str(self._model("gpt2", "f16")))
        ours = report["tokens_per_second"] * weight_bytes / 1e9
        theirs = self._probe("bandwidth", *self._durations()) / 1e9
        return Figure("decode gpt2 f16, weights read", "GB/s", ours, "memory", theirs)

    def _durations(self) -> tuple[float, float]:
        return self.warmup, self.options.seconds

    def _checked_model(self, preset: str, kind: str) -> Path:
        """Writes a preset or a hub's model. The probe fails unless it gives f32's logits."""
        path = self.models / f"{Path(preset).name}-{kind}.gguf"
        if not path.exists():
            source = ["--model" if "/" in preset else "--preset", preset]
            self._run("weft", "convert", *source, "--type", kind, "--out", path, "--json")
        print(f"({path.name}: logits are off by {self._probe('check', path):.1e})", flush=True)
        return path

    def _weft(self, *arguments: str) -> Any:
        device = ["--device", "cpu", "--threads", self.options.threads]
        durations = ["--warmup-seconds", self.warmup, "--seconds", self.options.seconds]
        return self._run("weft", "bench", *arguments, *device, *durations, "--json")

    def _probe(self, work: str, *arguments: object) -> float:
        return float(self._run("cpu_probe", work, self.options.threads, *arguments))

    def _run(self, program: str, *arguments: object) -> Any:
        command = [self.options.bin / program, *map(str, arguments)]
        return json.loads(subprocess.check_output(command, timeout=self.options.timeout))


ROWS: dict[str, Callable[[Bench], Figure]] = {
    "gemm": Bench.gemm,
    "train-char": lambda bench: bench.train(CHAR_SMALL),
    "train-gpt2": lambda bench: bench.train(SHORT_GPT2),
    "decode-q8": lambda bench: bench.infer("decode", "q8_0"),
    "decode-q4": lambda bench: bench.infer("decode", "q4_0"),
    "decode-1b-q4": lambda bench: bench.infer("decode", "q4_0", "llama-3.2-1b"),
    "decode-1b-q4-k": lambda bench: bench.infer("decode", "q4_k_m", "llama-3.2-1b"),
    "prefill-q8": lambda bench: bench.infer("prefill", "q8_0"),
    "prefill-q4": lambda bench: bench.infer("prefill", "q4_0"),
    "decode-experts": lambda bench: bench.infer("decode", "q4_k_m", GRANITE),
    "prefill-experts": lambda bench: bench.infer("prefill", "q4_k_m", GRANITE),
    "decode-f16": Bench.decode_f16,
    "chain": Bench.chain,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    built = Path(__file__).parent.parent / "build/release/bin"
    add("--bin", type=Path, default=built, help="the folder with weft and cpu_probe")
    add("--llama-bench", default="llama-bench", help="a build for this processor")
    add("--threads", type=int, default=os.cpu_count(), help="for Weft and for each peer")
    add("--models", type=Path, help="a folder that keeps the GGUF files between runs")
    add("--turns", type=int, default=3, help="timings of each side")
    add("--warmup", type=float, default=3, help="seconds of work before each side's first timing")
    add("--seconds", type=float, default=1, help="seconds of timed work in each turn")
    add("--timeout", type=float, default=120, help="seconds that one program may take")
    options = parser.parse_args()
    for row in options.rows:
        if row not in ROWS:
            parser.error(f"there is no row {row}; choose from {', '.join(ROWS)}")
    if min(options.threads, options.turns) < 1:
        parser.error("--threads and --turns must be at least 1")
    return options


def run_row(bench: Bench, row: str) -> Figure:
    turns: list[Figure] = []
    for turn in range(bench.options.turns):
        # After the first turn the processor is busy already, and only its caches need warming.
        bench.warmup = bench.options.warmup / (10 if turn else 1)
        turns.append(ROWS[row](bench))
        print(turns[-1].line(), flush=True)
    turns.sort(key=lambda figure: figure.weft / (figure.peer or 1))
    return turns[(len(turns) - 1) // 2]


def main() -> int:
    options = parse_options()
    # PyTorch reads these as it is imported.
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": str(options.threads)}
    lines: list[str] = []
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, options.models or Path(scratch))
        bench.models.mkdir(parents=True, exist_ok=True)
        for row in options.rows:
            try:
                lines.append(run_row(bench, row).line())
            except Exception as error:  # The other rows are still worth having.
                lines.append(f"{row} failed: {error!r}")
                failed = True
    print(f"\n{'':<48}{'Weft':>11}{'ratio':>17}{'peer':>12}", *lines, sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
