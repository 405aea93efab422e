"""Writes blocks.json: blocks that llama-quantize made, and what the gguf package decodes them to.

python tests/oracle/blocks.py PATH/TO/llama-quantize
"""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from reference import write_answers

TYPES = "q4_0 q4_1 q5_0 q5_1 q8_0 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs".split()
# llama-quantize needs an importance matrix for most of these, and random bytes reach more codes.
RANDOM_TYPES = "mxfp4 iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s".split()
ROWS, WIDTH = 16, 256
STORED_ROWS = 2
TENSOR = "blk.0.attn_q.weight"


def make_weights() -> NDArray[np.float32]:
    """Bell-shaped, with outliers and uneven groups, from integers alone: the tests repeat this."""
    state = 1
    weights = []
    for i in range(ROWS * WIDTH):
        total = 0
        for _ in range(4):
            state = (state * 1664525 + 1013904223) % 2**32
            total += (state >> 22) - 512
        outlier = 4 if i % 61 == 0 else 1
        weights.append(total * outlier * (2 + i // 48 % 5) / 2**17)
    return np.array(weights, dtype=np.float32).reshape(ROWS, WIDTH)


def write_model(path: Path, weights: NDArray[np.float32]) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(8)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(1)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tensor(TENSOR, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def describe(path: Path, name: str, weights: NDArray[np.float32]) -> dict[str, Any]:
    (tensor,) = gguf.GGUFReader(path).tensors
    assert tensor.tensor_type.name.lower() == name, tensor.tensor_type
    decoded = gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float32)
    # Adding 0 takes the sign off -0.
    stored = decoded[:STORED_ROWS] + np.float32(0)
    return {
        "number": int(tensor.tensor_type),
        "blocks": tensor.data[:STORED_ROWS].tobytes().hex(),
        "decoded_sha256": hashlib.sha256(stored.tobytes()).hexdigest(),
        "squared_error": float(np.square(decoded - weights, dtype=np.float64).sum()),
    }


def describe_random(name: str) -> dict[str, Any]:
    kind = gguf.GGMLQuantizationType[name.upper()]
    size, size_in_bytes = gguf.GGML_QUANT_SIZES[kind]
    drawn = np.random.default_rng(0).integers(0, 256, (200, size_in_bytes), dtype=np.uint8)
    with np.errstate(all="ignore"):
        largest = np.abs(gguf.dequantize(drawn, kind)).max(axis=1)
    blocks = drawn[(largest > 1e-20) & (largest < 1e20)][: 2048 // size]
    decoded = gguf.dequantize(blocks, kind).astype(np.float32) + np.float32(0)
    return {
        "number": int(kind),
        "blocks": blocks.tobytes().hex(),
        "decoded_sha256": hashlib.sha256(decoded.tobytes()).hexdigest(),
    }


def main() -> None:
    weights = make_weights()
    answers: dict[str, Any] = {"weights_sha256": hashlib.sha256(weights.tobytes()).hexdigest()}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "f32.gguf"
        write_model(source, weights)
        for name in TYPES:
            target = Path(folder) / f"{name}.gguf"
            command = [sys.argv[1], "--pure", str(source), str(target), name]
            subprocess.run(command, check=True, capture_output=True)
            answers[name] = describe(target, name, weights)
    answers |= {name: describe_random(name) for name in RANDOM_TYPES}
    write_answers(Path(__file__), answers)


if __name__ == "__main__":
    main()
