"""What one run of a program costs."""

import dataclasses
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

Command = list[object]


@dataclasses.dataclass(frozen=True)
class Cost:
    seconds: float  # Of the processor, and not of the clock.
    peak_mib: float  # Resident, mapped files included.
    status: int
    errors: str


def apart(write_input: Callable[..., Command], *arguments: object) -> Command:
    """Calls it in another process, since a program's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(write_input, *arguments).result()


def measure(command: Command, variables: dict[str, str] | None = None) -> Cost:
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=os.environ | (variables or {}),
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        unit = 2**20 if sys.platform == "darwin" else 2**10
        seconds = usage.ru_utime + usage.ru_stime
        return Cost(seconds, usage.ru_maxrss / unit, process.returncode, errors.read().strip())
