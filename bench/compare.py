"""Times Weft and its peers in one run, and prints a table of ratios.

    python3 bench/compare.py --weft weft/bin/weft --llama-bench llama-bench gemm-f32 decode-1b-q4

Each row has its own devices, which NAME@DEVICE or --device replaces. With no names, all rows run.
"""

import argparse
import dataclasses
import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import llama_peer
import presets
import random_tokenizer
from presets import Llama, Preset
from time_to_loss import seconds_to_loss

GIB = 2**30
DECODED, PROMPT = 128, 512
LLAMA_REPETITIONS = {"decode": 5, "prefill": 100}


@dataclasses.dataclass
class Figure:
    what: str
    unit: str
    weft: float
    peer_name: str = ""
    peer: float | None = None

    def line(self) -> str:
        text = f"{self.what:<48}{number(self.weft):>11} {self.unit:<9}"
        if not self.peer:
            return text.rstrip()
        return f"{text}{self.weft / self.peer:6.2f}x {number(self.peer):>11}  {self.peer_name}"


@dataclasses.dataclass(frozen=True)
class Inference:
    """Work that Weft and llama.cpp do on the same GGUF file."""

    work: str
    preset: str
    type: str
    depth: int = 0


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def release_peer_memory() -> None:
    if peer := sys.modules.get("torch_peer"):
        peer.release_memory()


class Bench:
    """Its methods that yield figures are the rows."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.gpt2 = presets.TOY if options.toy else presets.GPT2
        self.char = presets.TOY if options.toy else presets.CHAR
        self.device = "auto"
        self.reports: list[dict[str, Any]] = []
        self._llama_rate = functools.cache(self._run_llama)

    def write_models(self, rows: list[Inference]) -> None:
        """All at once and before any timing, which they would disturb."""
        missing = {self._file(row): row for row in rows if not self._file(row).exists()}

        def write(path: Path) -> None:
            preset = presets.TOY.name if self.options.toy else missing[path].preset
            command = [self.options.weft, "convert", "--preset", preset, "--out", str(path)]
            # A file that is not written fails its own rows, and no others.
            subprocess.run([*command, "--type", missing[path].type], check=False)

        with ThreadPoolExecutor() as pool:
            list(pool.map(write, missing))

    def gemm(self, precision: str) -> Iterator[Figure]:
        ours = self._bench("matmul", self.gpt2, "--precision", precision)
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
        ours = self._bench("train", preset, "--precision", precision)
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

    def time_to_loss(self) -> Iterator[Figure]:
        """Weft's best recipe against PyTorch's `char`, each from the start of its process."""
        text, toy, timeout = self.options.shakespeare, self.options.toy, self.options.timeout
        goal = 4.0 if toy else 1.48
        command = [self.options.weft, "train", "--preset", "modern", "--data", text]
        command += ["--out", tempfile.mkdtemp(dir=self.scratch), "--device", self.device]
        command += ["--layers", "1", "--width", "48", "--batch", "2"] if toy else []
        release_peer_memory()
        seconds, steps = seconds_to_loss(command, goal, timeout)
        figure = Figure(f"to loss {goal} ({steps} steps; less is better)", "s", seconds)
        if self.options.peers:
            command = [sys.executable, str(Path(__file__).with_name("torch_char.py")), text]
            figure.peer, steps = seconds_to_loss(command + ["--toy"] * toy, goal, timeout)
            figure.peer_name = f"PyTorch bf16 on the char recipe, {steps} steps"
        yield figure

    def lora(self, shape: Llama, base: str = "f16") -> Iterator[Figure]:
        """Only an f16 base has a peer."""
        shape = presets.TOY_LLAMA if self.options.toy else shape
        flags = ["--lora", str(presets.LORA_RANK), "--type", base, "--context", str(shape.context)]
        ours = self._bench("train", shape, "--precision", "mixed", *flags)
        what = f"LoRA {shape.name} {base}"
        speed = Figure(what, "tokens/s", ours["tokens_per_second"], "PEFT bf16")
        memory = Figure(f"{what}, memory", "GiB", ours["peak_bytes"] / GIB, "PEFT bf16")
        if self.options.peers and base.endswith("f16"):
            import torch_peer

            peer = torch_peer.lora_training(shape, self.options.warmup, self.options.seconds)
            speed.peer, memory.peer = peer.tokens_per_second, peer.peak_bytes / GIB
        yield from (speed, memory)

    def infer(self, row: Inference) -> Iterator[Figure]:
        depth = min(row.depth, presets.TOY.context // 2) if self.options.toy else row.depth
        path = self._file(row)
        # Like llama-bench, Weft gets a KV cache that is just large enough.
        context = depth + (DECODED if row.work == "decode" else PROMPT) + 1
        flags = ["--depth", str(depth)] if depth else []
        flags += [] if self.options.toy else ["--context", str(context)]
        ours = self._timed(["bench", row.work, "--model", str(path), *flags])
        what = f"{row.work} {row.preset} {row.type}" + (f" at {depth}" if depth else "")
        speed = Figure(what, "tokens/s", ours["tokens_per_second"], "llama.cpp on Vulkan")
        if self.options.peers:
            speed.peer = self._llama_rate(path, row.work, ours["tokens"], depth)
        yield speed
        memory = f"  memory; {ours['dispatches']:.0f} dispatches"
        yield Figure(memory, "GiB", ours["peak_bytes"] / GIB, "the file", path.stat().st_size / GIB)

    def first_token(self) -> Iterator[Figure]:
        folder = self.scratch / "gpt2"
        if not folder.exists():
            convert = ["convert", "--preset", "gpt2", "--type", "f32", "--out", str(folder)]
            subprocess.run([self.options.weft, *convert], check=True)
            random_tokenizer.write(presets.GPT2.vocabulary, folder)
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

    def _file(self, row: Inference) -> Path:
        folder: Path = self.options.models or self.scratch
        return folder / f"{'toy' if self.options.toy else row.preset}-{row.type}.gguf"

    def _bench(self, work: str, preset: Preset | Llama, *flags: str) -> Any:
        command = ["bench", work, "--preset", preset.name, "--batch", str(preset.batch)]
        return self._timed([*command, *flags])

    def _timed(self, command: list[str]) -> Any:
        command = [*command, "--warmup-seconds", str(self.options.warmup)]
        command += ["--seconds", str(self.options.seconds)]
        return self._weft(command + (["--profile"] if self.options.profile else []), {})

    def _weft(self, arguments: list[str], variables: dict[str, str]) -> Any:
        command = [self.options.weft, *arguments, "--device", self.device, "--json"]
        return self._run(command, variables)

    def _run_llama(self, model: Path, work: str, tokens: int, depth: int) -> float:
        repetitions = 1 if self.options.toy else LLAMA_REPETITIONS[work]
        command = [self.options.llama_bench, "-m", str(model), "-ngl", "99", "-r", str(repetitions)]
        release_peer_memory()
        rate, reports = llama_peer.tokens_per_second(
            command,
            work,
            tokens,
            depth=depth,
            warmup=self.options.warmup,
            timed=self.options.seconds,
            timeout=self.options.timeout,
        )
        if not reports[0]["gpu_info"] and not self.options.toy:
            raise RuntimeError("llama.cpp found no GPU")
        self.reports += [{"command": command, "result": report} for report in reports]
        return rate

    def _run(self, command: list[str], variables: dict[str, str]) -> Any:
        release_peer_memory()
        output = subprocess.check_output(
            command, env=os.environ | variables, timeout=self.options.timeout
        )
        self.reports.append({"command": command, "result": json.loads(output)})
        return self.reports[-1]["result"]


INFERENCE = {
    "decode-gpt2": Inference("decode", "gpt2", "f16"),
    "decode-smol": Inference("decode", "smollm2-135m", "f16"),
    "decode-1b": Inference("decode", "llama-3.2-1b", "f16"),
    "decode-1b-q4": Inference("decode", "llama-3.2-1b", "q4_k_m"),
    "decode-1b-q4-deep": Inference("decode", "llama-3.2-1b", "q4_k_m", depth=4096),
    "decode-1b-q4-32k": Inference("decode", "llama-3.2-1b", "q4_k_m", depth=32768),
    "decode-8b-q4": Inference("decode", "llama-3.1-8b", "q4_k_m"),
    "prefill-gpt2": Inference("prefill", "gpt2", "f16"),
    "prefill-1b": Inference("prefill", "llama-3.2-1b", "f16"),
    "prefill-1b-bf16": Inference("prefill", "llama-3.2-1b", "bf16"),
    "prefill-1b-q4": Inference("prefill", "llama-3.2-1b", "q4_k_m"),
    "prefill-8b-q4": Inference("prefill", "llama-3.1-8b", "q4_k_m"),
    **{
        f"{work}-{preset}": Inference(work, preset, "mxfp4" if "oss" in preset else "q4_k_m")
        for preset in ("qwen3.5-9b", "qwen3.5-35b-a3b", "gemma-4-e4b", "gpt-oss-20b")
        for work in ("decode", "prefill")
    },
}

ROWS: dict[str, tuple[str, Callable[[Bench], Iterator[Figure]]]] = {
    "gemm-f32": ("webgpu", lambda bench: bench.gemm("f32")),
    "gemm-f16": ("vulkan", lambda bench: bench.gemm("mixed")),
    "train-f32": ("webgpu", lambda bench: bench.train(False, "f32", ["f32"])),
    "train-mixed": ("vulkan", lambda bench: bench.train(False, "mixed", ["bf16"])),
    "train-compiled": ("vulkan", lambda bench: bench.train(False, "mixed", ["compiled"])),
    "char": ("vulkan", lambda bench: bench.train(True, "mixed", ["bf16"])),
    "char-compiled": ("vulkan", lambda bench: bench.train(True, "mixed", ["compiled"])),
    "time-to-loss": ("vulkan", Bench.time_to_loss),
    "lora-smol": ("vulkan", lambda bench: bench.lora(presets.SMOL)),
    "lora-1b": ("vulkan", lambda bench: bench.lora(presets.LLAMA_1B)),
    "lora-1b-bf16": ("vulkan", lambda bench: bench.lora(presets.LLAMA_1B, "bf16")),
    "lora-1b-q4": (
        "vulkan",
        lambda bench: bench.lora(dataclasses.replace(presets.LLAMA_1B, batch=1), "q4_k_m"),
    ),
    **{
        name: ("vulkan,webgpu", functools.partial(Bench.infer, row=row))
        for name, row in INFERENCE.items()
    },
    "first-token": ("auto", Bench.first_token),
    "first-step": ("vulkan", Bench.first_step),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", help=", ".join(ROWS))
    add("--weft", default=str(Path(__file__).parent.parent / "build/release/bin/weft"))
    add("--llama-bench", default="llama-bench", help="a build with the Vulkan backend")
    add("--device", help="Weft's device for every row, or several with commas between")
    add("--models", type=Path, help="a folder that keeps the GGUF files between runs")
    add("--shakespeare", help="Karpathy's tinyshakespeare.txt, which time-to-loss needs")
    add("--no-peers", dest="peers", action="store_false", help="time Weft alone")
    add("--profile", action="store_true", help="also print Weft's time per kernel")
    add("--warmup", type=float, default=3, help="seconds of work before each timing")
    add("--seconds", type=float, default=2, help="seconds of timed work")
    add("--timeout", type=float, default=120, help="seconds that one program may take")
    add("--toy", action="store_true", help="tiny sizes, to try the script without a GPU")
    add("--json", type=Path, help="a file for every figure and every program's full report")
    options = parser.parse_args()
    if not options.rows:
        options.rows = [name for name in ROWS if name != "time-to-loss" or options.shakespeare]
    for row in options.rows:
        if row.partition("@")[0] not in ROWS:
            parser.error(f"there is no row {row}; choose from {', '.join(ROWS)}")
        if row.startswith("time-to-loss") and not options.shakespeare:
            parser.error("time-to-loss needs its text; name the file with --shakespeare")
    return options


def on_each_device(options: argparse.Namespace) -> Iterator[str]:
    for row in options.rows:
        name, _, devices = row.partition("@")
        for device in (devices or options.device or ROWS[name][0]).split(","):
            yield f"{name}@{device}"


def run_row(bench: Bench, row: str) -> Iterator[Figure]:
    name, _, bench.device = row.partition("@")
    for figure in ROWS[name][1](bench):
        yield dataclasses.replace(figure, what=f"{figure.what} [{bench.device}]")


def main() -> int:
    options = parse_options()
    figures: list[Figure] = []
    failures: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        # torch.compile starts cold, whatever ran on this machine before.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"
        bench = Bench(options, Path(scratch))
        if options.models:
            options.models.mkdir(parents=True, exist_ok=True)
        names = [row.partition("@")[0] for row in options.rows]
        bench.write_models([INFERENCE[name] for name in names if name in INFERENCE])
        for row in on_each_device(options):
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
    print(f"\n{'':<48}{'Weft':>11}{'ratio':>17}{'peer':>12}")
    print(*(figure.line() for figure in figures), *failures, sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
