"""Times the module in headless Chromium on a real GPU, with subgroup matrices and without.

    tools/web && python3 bench/browser.py --chromium chromium

It checks a text's probabilities in the browser against those of the native program in f32.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import random_tokenizer
from page_runner import run_in_browser

ROOT = Path(__file__).parent.parent
TEXT = "".join(f"{chr(97 + i * i % 26)}{i * 7 % 10}" for i in range(256))
FLAGS = [
    *("--headless", "--no-sandbox", "--remote-debugging-port=0", "--log-level=3"),
    *("--enable-unsafe-webgpu", "--enable-gpu", "--ignore-gpu-blocklist", "--use-angle=vulkan"),
    *("--enable-features=Vulkan", "--disable-vulkan-surface"),
    "--enable-dawn-features=vulkan_enable_f16_on_nvidia",
]
VARIANTS = {"with": [], "without": ["--disable-dawn-features=allow_unsafe_apis"]}


def write_model(weft: str, preset: str, kind: str, scratch: Path) -> Path:
    """Random weights with a tokenizer, which the module needs."""
    model = scratch / f"{preset}-{kind}-with-tokenizer.gguf"
    if not model.exists():
        random_tokenizer.write_model(weft, preset, kind, scratch / preset, model)
    return model


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--chromium", default="chromium")
    add("--weft", default=str(ROOT / "build/release/bin/weft"))
    add("--site", type=Path, default=ROOT / "build/web/site")
    add("--preset", default="llama-3.2-1b")
    add("--type", default="q4_k_m")
    add("--models", type=Path, help="a folder that keeps the GGUF file between runs")
    add("--warmup", type=float, default=3, help="seconds of work before each timing")
    add("--seconds", type=float, default=1, help="seconds of timed work")
    add("--timeout", type=float, default=120, help="seconds that one page may take")
    options = parser.parse_args()

    is_right = True
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        model = write_model(
            options.weft, options.preset, options.type, options.models or Path(scratch)
        )
        score = ["score", "--model", str(model), "--text", TEXT, "--precision", "f32", "--json"]
        expected = json.loads(subprocess.check_output([options.weft, *score]))["logprobs"]
        files = {"/script.js": Path(__file__).with_suffix(".js"), "/model.gguf": model}
        arguments = {"text": TEXT, "warmup": options.warmup, "seconds": options.seconds}
        for variant, flags in VARIANTS.items():
            command = [options.chromium, *FLAGS, *flags, f"--user-data-dir={scratch}/{variant}"]
            found = run_in_browser(command, options.site, files, arguments, options.timeout)
            print(
                f"{variant} matrices, on {found['device']['name']}:", *found["device"]["features"]
            )
            print(f"  prefill {found['prefill']:,.0f}, decode {found['decode']:,.0f} tokens/s")
            print(f"  the first prompt took {found['firstPrompt']:.1f} s")
            error = math.dist(found["logprobs"], expected) / math.sqrt(len(expected))
            print(f"  log-probabilities are off by {error:.3f}", flush=True)
            # A wrong kernel leaves them unrelated, and so off by more than their own spread.
            is_right &= error < statistics.stdev(expected) / 4
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
