"""Times 10,000 short texts from strings to vectors, on random weights in MiniLM's shape.

    python3 bench/embed.py --weft weft/bin/weft --vocabulary vocab.txt --text book.txt

Both servers are timed from their clients, with HTTP and the decoding of each reply.
sentence-transformers runs in this process, in f16, with the best of several batch sizes.
"""

import argparse
import base64
import contextlib
import http.client
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import BertConfig, BertModel

from serve import HOST, serving

TEXTS = 10_000
CLIENTS = 4
TEXTS_PER_REQUEST = 1250


def write_model(vocabulary: Path, folder: Path) -> Any:
    config = BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    torch.manual_seed(0)
    BertModel(config).save_pretrained(folder / "bert")
    shutil.copy(vocabulary, folder / "bert" / "vocab.txt")
    encoder = modules.Transformer(str(folder / "bert"), max_seq_length=256)
    model = SentenceTransformer(modules=[encoder, modules.Pooling(384), modules.Normalize()])
    model.save(str(folder / "model"))
    return model


def short_texts(book: Path) -> list[str]:
    """Two lines each."""
    lines = [line for line in book.read_text().splitlines() if line]
    return [" ".join(lines[2 * i : 2 * i + 2]) for i in range(TEXTS)]


def ask(port: int, texts: list[str]) -> Any:
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=600)) as connection:
        body = json.dumps({"input": texts, "encoding_format": "base64"})
        connection.request("POST", "/v1/embeddings", body, {"Content-Type": "application/json"})
        data = json.loads(connection.getresponse().read())["data"]
    return np.stack([np.frombuffer(base64.b64decode(x["embedding"]), np.float32) for x in data])


def from_server(port: int, texts: list[str]) -> Any:
    parts = [texts[i : i + TEXTS_PER_REQUEST] for i in range(0, len(texts), TEXTS_PER_REQUEST)]
    with ThreadPoolExecutor(CLIENTS) as pool:
        return np.concatenate(list(pool.map(partial(ask, port), parts)))


def report(name: str, embed: Callable[[], Any], expected: Any) -> None:
    """After a first call, and three seconds of warm-up."""
    error = float(np.abs(embed() - expected).max())
    assert error < 5e-3, f"{name} is off by {error}"
    end = time.monotonic() + 3
    while time.monotonic() < end:
        embed()
    times: list[float] = []
    while sum(times) < 1:
        start = time.monotonic()
        embed()
        times.append(time.monotonic() - start)
    print(f"{name}: {TEXTS / statistics.median(times):,.0f} texts/s, off by {error:.1e}")


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("--weft", default="build/release/bin/weft")
    parser.add_argument("--devices", nargs="+", default=["vulkan"], help="Weft's")
    parser.add_argument("--llama-server", help="the second peer's program")
    parser.add_argument("--vocabulary", type=Path, required=True, help="BERT's vocab.txt")
    parser.add_argument("--text", type=Path, required=True, help="with 20,000 lines")
    options = parser.parse_args()
    texts = short_texts(options.text)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write_model(options.vocabulary, folder)
        expected = model.encode(texts, batch_size=512)
        model.half()
        for size in (256, 1024):
            encode = partial(model.encode, texts, batch_size=size)
            report(f"sentence-transformers, batches of {size}", encode, expected)

        file = str(folder / "model.gguf")
        convert = [options.weft, "convert", str(folder / "model"), "--type", "f16", "--out", file]
        subprocess.run(convert, check=True, capture_output=True)
        servers = {f"weft, {x}": [options.weft, "serve", "--device", x] for x in options.devices}
        if options.llama_server:
            flags = "--embeddings -ngl 99 -np 128 -c 32768 -b 4096 -ub 4096 --cache-ram 0"
            servers["llama-server"] = [options.llama_server, *flags.split()]
        for label, command in servers.items():
            with serving([*command, "--model", file], folder / "log") as port:
                report(label, partial(from_server, port, texts), expected)


if __name__ == "__main__":
    main()
