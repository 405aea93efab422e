"""llama.cpp's side of the comparisons."""

import json
import statistics
import subprocess
import threading
from typing import Any

# Each of llama-bench's tests takes about a second, and it is stopped long before the last.
TESTS = 200


def tokens_per_second(
    program: list[str],
    work: str,
    tokens: int,
    *,
    depth: int = 0,
    warmup: float,
    timed: float,
    timeout: float,
) -> tuple[float, list[dict[str, Any]]]:
    """The median rate, and each test's report. `program` is llama-bench with its model and flags.

    llama-bench barely warms up, so one test follows another, as in one long test. They go on until
    there are `timed` seconds of samples after the first `warmup`.
    """
    prompt, generated = (0, tokens) if work == "decode" else (tokens, 0)
    command = [*program, "-fa", "1", "-p", str(prompt), "-n", str(generated)]
    command += ["-d", ",".join([str(depth)] * TESTS), "-o", "jsonl"]
    reports: list[dict[str, Any]] = []
    rates: list[float] = []
    elapsed = 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        deadline = threading.Timer(timeout, process.kill)
        deadline.start()
        try:
            for line in process.stdout or ():
                reports.append(json.loads(line))
                for nanoseconds in reports[-1]["samples_ns"]:
                    if elapsed >= warmup:
                        rates.append(tokens * 1e9 / nanoseconds)
                    elapsed += nanoseconds / 1e9
                if rates and elapsed >= warmup + timed:
                    return statistics.median(rates), reports
        finally:
            deadline.cancel()
            process.kill()
    raise RuntimeError(f"llama-bench ended after {elapsed:.1f} s of work")
