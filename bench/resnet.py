"""Times ResNet-18 in Weft and in eager PyTorch, from the same weights and images.

    python bench/resnet.py build/release/bin/resnet_bench cpu
    python bench/resnet.py build/release/bin/resnet_bench vulkan webgpu

PyTorch runs in its default layout and with its channels last. Weft's first losses, or its logits,
must agree with PyTorch's.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from safetensors.torch import load_file, save_file

from torch_resnet import ResNet18


@dataclass
class Work:
    kind: str
    batch: int
    precision: str


def seconds_of(work: Callable[[], object], wait: Callable[[], None]) -> float:
    """The median over rounds of ten calls, after three seconds of warm-up."""

    def rounds(duration: float) -> list[float]:
        times: list[float] = []
        while sum(times) < duration:
            start = time.perf_counter()
            for _ in range(10):
                work()
            wait()
            times.append(time.perf_counter() - start)
        return times

    work()
    rounds(3)
    return statistics.median(rounds(2)) / 10


def run_torch(
    work: Work, weights: str, device: str, layout: torch.memory_format
) -> tuple[float, list[float]]:
    model = ResNet18()
    model.load_state_dict(load_file(weights))
    model.to(device, memory_format=layout)
    model.train(work.kind == "train")
    saved = load_file(f"{weights}.batch", device)
    images = saved["images"][: work.batch].contiguous(memory_format=layout)
    labels = saved["labels"][: work.batch].long()
    is_mixed = work.precision == "mixed"
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)
    scaler = torch.amp.GradScaler(device, init_scale=1024, enabled=is_mixed)

    def train() -> torch.Tensor:
        optimizer.zero_grad()
        with torch.autocast(device, torch.float16, enabled=is_mixed):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    def infer() -> torch.Tensor:
        with torch.inference_mode(), torch.autocast(device, torch.float16, enabled=is_mixed):
            logits: torch.Tensor = model(images)
        return logits.cpu()

    first = [train().item() for _ in range(3)] if model.training else infer().flatten().tolist()
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    return seconds_of(train if model.training else infer, wait), first


def compare(work: Work, weights: str, options: argparse.Namespace) -> None:
    device = "cpu" if options.devices == ["cpu"] else "cuda"
    plain, expected = run_torch(work, weights, device, torch.contiguous_format)
    last, _ = run_torch(work, weights, device, torch.channels_last)
    print(f"{work}: PyTorch {plain * 1e3:.2f} ms, and {last * 1e3:.2f} with channels last")
    for name in options.devices:
        command = [options.program, name, work.kind, str(work.batch), work.precision, weights]
        ours = json.loads(subprocess.check_output(command + ["--profile"] * options.profile))
        error = max(abs(a - b) for a, b in zip(ours["first"], expected, strict=True))
        share = error / max(map(abs, expected))
        seconds = ours["seconds"]
        print(
            f"  {name}: {seconds * 1e3:.2f} ms, {plain / seconds:.2f} and {last / seconds:.2f} "
            f"times as fast, {ours['dispatches']:.0f} kernels, off by {share:.0e}",
            flush=True,
        )
        assert share < 1e-2, f"{ours['first'][:3]} is not {expected[:3]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("devices", nargs="+")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    works = [Work("train", 64, "mixed"), Work("infer", 1, "mixed"), Work("infer", 1, "f32")]
    if options.devices == ["cpu"]:
        works = [Work("train", 8, "f32"), Work("infer", 1, "f32")]

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    with tempfile.TemporaryDirectory() as folder:
        weights = f"{folder}/resnet18.safetensors"
        save_file(ResNet18().state_dict(), weights)
        batch = {"images": torch.randn(64, 3, 224, 224), "labels": torch.arange(64).int() * 15}
        save_file(batch, f"{weights}.batch")
        for work in works:
            compare(work, weights, options)


if __name__ == "__main__":
    main()
