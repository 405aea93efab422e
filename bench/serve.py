"""Times `weft serve` and llama-server on one GGUF file, under several numbers of clients.

    python3 bench/serve.py --weft weft/bin/weft --llama-server llama-server

It needs only Python's standard library, and no network beyond loopback.
"""

import argparse
import contextlib
import dataclasses
import http.client
import json
import math
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import random_tokenizer

HOST = "127.0.0.1"
START_SECONDS = 600
# Prompts are drawn from these ids, which every vocabulary has and none reserves.
TOKEN_IDS = range(260, 500)


@dataclasses.dataclass(frozen=True)
class Load:
    """What each client does: it sends its next request as soon as the last reply has ended."""

    port: int
    prompt: int
    tokens: int


@dataclasses.dataclass(frozen=True)
class Reply:
    sent: float
    first_token: float
    ended: float
    tokens: int


@dataclasses.dataclass(frozen=True)
class Figures:
    server: str
    clients: int
    requests: int
    tokens_per_second: float
    first_token_median_ms: float
    first_token_p99_ms: float
    reply_median_ms: float
    reply_p99_ms: float


def request(load: Load, random: Random) -> Reply:
    """Greedy, of a fixed length, and with a fresh prompt that no cache can hold."""
    body = {
        "prompt": random.choices(TOKEN_IDS, k=load.prompt),
        "max_tokens": load.tokens,
        "temperature": 0,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    with contextlib.closing(http.client.HTTPConnection(HOST, load.port, timeout=600)) as connection:
        sent = time.monotonic()
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/completions", json.dumps(body).encode(), headers)
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"status {response.status}: {response.read().decode()}")
        first = response.readline()
        first_token = time.monotonic()
        rest = response.read()
        ended = time.monotonic()
    last = (first + rest).rsplit(b"data: ", 2)[-2]
    tokens = json.loads(last).get("usage", {}).get("completion_tokens")
    if tokens != load.tokens:
        raise RuntimeError(f"a reply has {tokens} tokens, not {load.tokens}: {rest[-300:]!r}")
    return Reply(sent, first_token, ended, tokens)


def run_client(load: Load, seed: str, start: float, end: float) -> list[Reply]:
    random = Random(seed)
    time.sleep(max(0.0, start - time.monotonic()))
    replies = [request(load, random)]
    while time.monotonic() < end:
        replies.append(request(load, random))
    return replies


def percentile(values: list[float], share: float) -> float:
    """By nearest rank, so with fewer than a hundred values the 99th is the largest."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


def measure(name: str, load: Load, clients: int, warmup: float, seconds: float) -> Figures:
    # A process for each client, since threads would share Python's lock and delay each other.
    with ProcessPoolExecutor(clients) as pool:

        def run(phase: str, duration: float) -> list[Reply]:
            start = time.monotonic() + 0.05
            futures = [
                pool.submit(run_client, load, f"{phase} {clients} {i}", start, start + duration)
                for i in range(clients)
            ]
            return [reply for future in futures for reply in future.result()]

        run("warm-up", warmup)
        replies = run("timed", seconds)
    elapsed = max(reply.ended for reply in replies) - min(reply.sent for reply in replies)
    waits = [1000 * (reply.first_token - reply.sent) for reply in replies]
    wholes = [1000 * (reply.ended - reply.sent) for reply in replies]
    return Figures(
        name,
        clients,
        len(replies),
        sum(reply.tokens for reply in replies) / elapsed,
        percentile(waits, 0.5),
        percentile(waits, 0.99),
        percentile(wholes, 0.5),
        percentile(wholes, 0.99),
    )


def is_healthy(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False


@contextlib.contextmanager
def serving(command: list[str], log: Path) -> Iterator[int]:
    """Runs a server on a free port, which it yields."""
    with socket.create_server((HOST, 0)) as placeholder:
        port: int = placeholder.getsockname()[1]
    with log.open("w") as output:
        line = [*command, "--host", HOST, "--port", str(port)]
        process = subprocess.Popen(line, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_healthy(port):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{shlex.join(line)} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.2)
        yield port
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(timeout=10)
        process.kill()
        process.wait()


def write_random_model(options: argparse.Namespace, scratch: Path) -> Path:
    file = scratch / "model.gguf"
    random_tokenizer.write_model(
        options.weft, options.preset, options.type, scratch / "model", file
    )
    return file


def commands(options: argparse.Namespace, model: Path) -> dict[str, list[str]]:
    """Both get a sequence for each client, with room for a request and little more."""
    parallel = max(options.clients)
    context = 256 * math.ceil((options.prompt + options.tokens + 1) / 256)
    common = ["--model", str(model), "--parallel", str(parallel)]
    ours = [options.weft, "serve", *common, "--context", str(context), "--device", options.device]
    if not options.llama_server:
        return {"weft": ours}
    theirs = [options.llama_server, *common, "--ctx-size", str(parallel * context)]
    return {"weft": ours, "llama-server": theirs + shlex.split(options.llama_flags)}


def print_table(results: list[Figures]) -> None:
    print(f"{'':45}{'first token, ms':>18}{'whole reply, ms':>20}")
    print(f"clients  {'server':<14}requests    tokens/s    median       99th    median      99th")
    for clients in sorted({figures.clients for figures in results}):
        rows = [figures for figures in results if figures.clients == clients]
        values = [dataclasses.astuple(row)[3:] for row in rows]
        for row, own in zip(rows, values, strict=True):
            columns = " ".join(f"{value:10,.1f}" for value in own)
            print(f"{clients:7}  {row.server:<14}{row.requests:8} {columns}")
        if len(rows) == 2:
            ratios = " ".join(f"{a / b:9.2f}x" for a, b in zip(*values, strict=True))
            print(f"{'':9}{'ratio':<23}{ratios}")


def parse_options() -> argparse.Namespace:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("--weft", default="build/release/bin/weft")
    parser.add_argument("--device", default="vulkan", help="Weft's (default: vulkan)")
    parser.add_argument("--llama-server", help="the peer's program; without it, only Weft runs")
    parser.add_argument("--llama-flags", default="-ngl 99 -fa on --cache-ram 0")
    parser.add_argument("--model", type=Path, help="a GGUF file instead of random weights")
    parser.add_argument("--preset", default="llama-3.2-1b", help="the random weights' shape")
    parser.add_argument("--type", default="f16", help="the random weights' type")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 8, 32])
    parser.add_argument("--prompt", type=int, default=128, help="tokens of each prompt")
    parser.add_argument("--tokens", type=int, default=128, help="tokens of each reply")
    parser.add_argument("--warmup", type=float, default=3, help="seconds before each timing")
    parser.add_argument("--seconds", type=float, default=20, help="of each timing")
    parser.add_argument("--json", type=Path, help="also write the figures there")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    results: list[Figures] = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        model = options.model or write_random_model(options, scratch)
        for name, command in commands(options, model).items():
            with serving(command, scratch / "log") as port:
                load = Load(port, options.prompt, options.tokens)
                for clients in options.clients:
                    print(f"{name}, {clients} at once", file=sys.stderr)
                    results.append(measure(name, load, clients, options.warmup, options.seconds))
    print_table(results)
    if options.json:
        options.json.write_text(json.dumps([dataclasses.asdict(row) for row in results], indent=2))


if __name__ == "__main__":
    main()
