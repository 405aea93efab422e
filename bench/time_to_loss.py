"""Times a training program from its start until it reports a validation loss."""

import math
import re
import subprocess
import threading
import time

REPORT = re.compile(r"step (\d+) +validation loss ([\d.]+)")


def seconds_to_loss(command: list[str], goal: float, timeout: float) -> tuple[float, int]:
    """The seconds and the steps that `command` takes to reach `goal`. It is stopped there."""
    start = time.perf_counter()
    best, line = math.inf, ""
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        deadline = threading.Timer(timeout, process.kill)
        deadline.start()
        try:
            for line in process.stderr or ():
                if report := REPORT.match(line):
                    best = min(best, float(report[2]))
                    if best <= goal:
                        return time.perf_counter() - start, int(report[1])
        finally:
            deadline.cancel()
            process.kill()
    raise RuntimeError(f"{command[1]} came to a loss of {best}, not {goal}: {line.strip()}")
