"""Times Weft and its peers in one run, and prints a table of ratios.

    python3 bench/compare.py --weft weft/bin/weft --llama-bench llama-bench gemm-f32 decode@vulkan

Each row has its own device, which NAME@DEVICE or --device replaces. With no names, all rows run.
"""

import argparse
import dataclasses
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import presets
import random_gpt2
from presets import Preset

GIB = 2**30


@dataclasses.dataclass
class Figure:
    what: str
    unit: str
    weft: float
    peer_name: str = ""
    peer: float | None = None

    def line(self) -> str:
        text = f"{self.what:<44}{number(self.weft):>11} {self.unit:<9}"
        if not self.peer:
            return text.rstrip()
        return f"{text}{self.weft / self.peer:6.2f}x {number(self.peer):>11}  {self.peer_name}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


class Bench:
    """Its public methods are the rows."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.gpt2 = presets.TOY if options.toy else presets.GPT2
        self.char = presets.TOY if options.toy else presets.CHAR
        self.device = "auto"
        self.reports: list[dict[str, Any]] = []
        self._llama_rate = functools.cache(self._run_llama)

    def gemm(self, precision: str) -> Iterator[Figure]:
        ours = self._bench("matmul", self.gpt2, "--precision", precision, batched=True)
        total = Figure(f"GEMM {precision}, a step's shapes", "TFLOP/s", ours["tflops"], "cuBLAS")
        shapes = ours["shapes"]
        step_seconds = 0.0
        for index, shape in enumerate(shapes):
            what = "  {name} {m}x{n}x{k} {layout}".format(**shape)
            figure = Figure(what, "TFLOP/s", shape["tflops"], "cuBLAS")
            if self.options.peers:
                import torch_peer

                warmup = self.options.warmup / (2 * len(shapes) if index else 1)
                timed = self.options.seconds / len(shapes)
                seconds = torch_peer.product_seconds(shape, precision == "mixed", warmup, timed)
                figure.peer = shape["tflops"] * shape["seconds"] / seconds
                step_seconds += shape["per_step"] * seconds
            print(figure.line())
        if step_seconds:
            total.peer = ours["tflops"] * ours["seconds"] / step_seconds
        yield total

    def train(self, small: bool, precision: str, modes: list[str]) -> Iterator[Figure]:
        preset = self.char if small else self.gpt2
        ours = self._bench("train", preset, "--precision", precision, batched=True)
        what = f"train {preset.name} {precision}"
        speed = Figure(what, "tokens/s", ours["tokens_per_second"])
        memory = Figure(f"{what}, memory", "GiB", ours["peak_bytes"] / GIB)
        if not self.options.peers:
            yield from (speed, memory)
            return
        import torch_peer

        for mode in modes:
            peer = torch_peer.training(preset, mode, self.options.warmup, self.options.seconds)
            name = f"PyTorch {mode}"
            first = f"{name}, first step after {peer.first_step_seconds:.1f} s"
            yield dataclasses.replace(speed, peer_name=first, peer=peer.tokens_per_second)
            yield dataclasses.replace(memory, peer_name=name, peer=peer.peak_bytes / GIB)

    def infer(self, work: str) -> Iterator[Figure]:
        ours = self._bench(work, self.gpt2, "--type", "f16")
        what = f"{work} {ours['tokens']}, {ours['dispatches']:.0f} dispatches"
        peer = self._llama_rate(work, ours["tokens"]) if self.options.peers else None
        yield Figure(what, "tokens/s", ours["tokens_per_second"], "llama.cpp on Vulkan", peer)

    def first_token(self) -> Iterator[Figure]:
        folder = self.scratch / "gpt2"
        if not folder.exists():
            folder.mkdir()
            random_gpt2.write_folder(dataclasses.replace(self.gpt2, vocabulary=50257), folder)
        command = ["generate", "--model", str(folder), "--prompt", "The loom", "--max-tokens", "1"]
        yield from self._cold_and_warm("first token", command, "first_token_seconds")

    def first_step(self) -> Iterator[Figure]:
        command = ["bench", "train", "--preset", self.gpt2.name, "--batch", str(self.gpt2.batch)]
        command += ["--warmup-seconds", "0", "--seconds", "0"]
        yield from self._cold_and_warm("first training step", command, "first_result_seconds")

    def _cold_and_warm(self, what: str, command: list[str], key: str) -> Iterator[Figure]:
        """Cold means that Weft's cache and the GPU driver's are both empty."""
        cache = tempfile.mkdtemp(dir=self.scratch)
        names = ("XDG_CACHE_HOME", "__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR")
        for state in ("cold", "warm"):
            report = self._weft(command, dict.fromkeys(names, cache))
            yield Figure(f"{what}, {state}", "s", report[key])

    def _bench(self, work: str, preset: Preset, *flags: str, batched: bool = False) -> Any:
        command = ["bench", work, "--preset", preset.name, *flags]
        command += ["--batch", str(preset.batch)] if batched else []
        command += ["--warmup-seconds", str(self.options.warmup)]
        command += ["--seconds", str(self.options.seconds)]
        return self._weft(command + (["--profile"] if self.options.profile else []), {})

    def _weft(self, arguments: list[str], variables: dict[str, str]) -> Any:
        command = [self.options.weft, *arguments, "--device", self.device, "--json"]
        return self._run(command, variables)

    def _run_llama(self, work: str, tokens: int) -> float:
        """llama-bench barely warms up, so a test runs several times, and the last counts."""
        model = self.scratch / "gpt2.gguf"
        if not model.exists():
            random_gpt2.write_gguf(self.gpt2, model)
        if work == "decode":
            test, repetitions = ["-p", "0", "-n", f"{tokens},{tokens}"], 25
        else:
            test, repetitions = ["-n", "0", "-p", ",".join([str(tokens)] * 4)], 250
        command = [self.options.llama_bench, "-m", str(model), "-ngl", "99", "-fa", "1", *test]
        command += ["-r", str(1 if self.options.toy else repetitions), "-o", "json"]
        last = self._run(command, {})[-1]
        if not last["gpu_info"]:
            raise RuntimeError("llama.cpp found no GPU")
        return float(statistics.median(last["samples_ts"]))

    def _run(self, command: list[str], variables: dict[str, str]) -> Any:
        if peer := sys.modules.get("torch_peer"):
            peer.release_memory()
        output = subprocess.check_output(
            command, env=os.environ | variables, timeout=self.options.timeout
        )
        self.reports.append({"command": command, "result": json.loads(output)})
        return self.reports[-1]["result"]


ROWS: dict[str, tuple[str, Callable[[Bench], Iterator[Figure]]]] = {
    "gemm-f32": ("webgpu", lambda bench: bench.gemm("f32")),
    "gemm-f16": ("vulkan", lambda bench: bench.gemm("mixed")),
    "train-f32": ("webgpu", lambda bench: bench.train(False, "f32", ["f32"])),
    "train-mixed": ("vulkan", lambda bench: bench.train(False, "mixed", ["bf16"])),
    "train-compiled": ("vulkan", lambda bench: bench.train(False, "mixed", ["compiled"])),
    "char": ("vulkan", lambda bench: bench.train(True, "mixed", ["bf16"])),
    "char-compiled": ("vulkan", lambda bench: bench.train(True, "mixed", ["compiled"])),
    "decode": ("webgpu", lambda bench: bench.infer("decode")),
    "prefill": ("vulkan", lambda bench: bench.infer("prefill")),
    "first-token": ("auto", Bench.first_token),
    "first-step": ("vulkan", Bench.first_step),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    add("--weft", default=str(Path(__file__).parent.parent / "build/release/bin/weft"))
    add("--llama-bench", default="llama-bench", help="a build with the Vulkan backend")
    add("--device", help="Weft's device for every row")
    add("--no-peers", dest="peers", action="store_false", help="time Weft alone")
    add("--profile", action="store_true", help="also print Weft's time per kernel")
    add("--warmup", type=float, default=3, help="seconds of work before each timing")
    add("--seconds", type=float, default=2, help="seconds of timed work")
    add("--timeout", type=float, default=120, help="seconds that one program may take")
    add("--toy", action="store_true", help="tiny sizes, to try the script without a GPU")
    add("--json", type=Path, help="a file for every figure and every program's full report")
    options = parser.parse_args()
    for row in options.rows:
        if row.partition("@")[0] not in ROWS:
            parser.error(f"there is no row {row}; choose from {', '.join(ROWS)}")
    return options


def run_row(bench: Bench, row: str) -> Iterator[Figure]:
    name, _, device = row.partition("@")
    usual_device, run = ROWS[name]
    bench.device = device or bench.options.device or usual_device
    for figure in run(bench):
        yield dataclasses.replace(figure, what=f"{figure.what} [{bench.device}]")


def main() -> int:
    options = parse_options()
    figures: list[Figure] = []
    failures: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        # torch.compile starts cold, whatever ran on this machine before.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"
        bench = Bench(options, Path(scratch))
        for row in options.rows:
            start = time.perf_counter()
            try:
                for figure in run_row(bench, row):
                    figures.append(figure)
                    print(figure.line(), flush=True)
            except Exception as error:  # The other rows are still worth having.
                failures.append(f"{row} failed: {error!r}")
                print(failures[-1])
            print(f"({row} took {time.perf_counter() - start:.0f} s)", flush=True)
            if options.json:
                record = {"figures": [vars(f) for f in figures], "reports": bench.reports}
                options.json.write_text(json.dumps(record, indent=1))
    print(f"\n{'':<44}{'Weft':>11}{'ratio':>17}{'peer':>12}")
    print(*(figure.line() for figure in figures), *failures, sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
