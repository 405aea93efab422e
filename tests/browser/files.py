"""Model files for the tests, written from the formats' specifications."""

import json
import math
import struct
from pathlib import Path

GIB = 1 << 30


def gguf_text(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def write_vocabulary(path: Path, rule: str, tokens: list[str], merges: list[str]) -> None:
    """A GGUF file with a byte-level BPE and no tensor."""
    string, array = 8, 9
    values = {"model": "gpt2", "pre": rule, "tokens": tokens, "merges": merges}
    parts = [b"GGUF", struct.pack("<IQQ", 3, 0, len(values))]
    for key, value in values.items():
        parts.append(gguf_text(f"tokenizer.ggml.{key}"))
        if isinstance(value, str):
            parts += [struct.pack("<I", string), gguf_text(value)]
        else:
            parts += [struct.pack("<IIQ", array, string, len(value)), *map(gguf_text, value)]
    path.write_bytes(b"".join(parts))


def write_with_gap(path: Path, gguf: bytes, first_tensor: str, gap: int) -> None:
    """A sparse copy of a GGUF file, whose tensors lie `gap` bytes further on."""
    header = bytearray(gguf)
    at = gguf.index(gguf_text(first_tensor))
    for _ in range(struct.unpack_from("<Q", gguf, 8)[0]):
        at += 8 + struct.unpack_from("<Q", gguf, at)[0]  # The name.
        at += 4 + 8 * struct.unpack_from("<I", gguf, at)[0] + 4  # The shape and the type.
        struct.pack_into("<Q", header, at, struct.unpack_from("<Q", gguf, at)[0] + gap)
        at += 8
    start = -(-at // 32) * 32
    with path.open("wb") as file:
        file.write(header[:start])
        file.seek(start + gap)
        file.write(gguf[start:])


def scale_bf16(path: Path, exponents: dict[str, int]) -> None:
    """Multiplies the tensors whose names hold a key by that power of two."""
    data = bytearray(path.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    for name, entry in json.loads(data[8:start]).items():
        for exponent in (value for key, value in exponents.items() if key in name):
            begin, end = entry["data_offsets"]
            halves = memoryview(data)[start + begin : start + end].cast("H")
            for i, bits in enumerate(halves):
                if bits & 0x7FFF:
                    halves[i] = bits + (exponent << 7)
    path.write_bytes(data)


def write_zero_llama(folder: Path, layers: int, width: int, gap: int) -> int:
    """A sparse folder whose f16 weights follow a skipped tensor. Returns the weights' bytes."""
    vocabulary = 512
    config = {
        "model_type": "llama",
        "num_hidden_layers": layers,
        "num_attention_heads": 8,
        "hidden_size": width,
        "intermediate_size": width,
        "vocab_size": vocabulary,
        "max_position_embeddings": 64,
        "tie_word_embeddings": True,
    }
    shapes = {
        "vision_tower.weight": [gap // 2],
        "model.embed_tokens.weight": [vocabulary, width],
        "model.norm.weight": [width],
    }
    matrices = [f"self_attn.{x}" for x in "qkvo"] + [f"mlp.{x}" for x in ("gate", "up", "down")]
    for layer in range(layers):
        shapes |= {f"model.layers.{layer}.{x}_proj.weight": [width, width] for x in matrices}
        for norm in ("input", "post_attention"):
            shapes[f"model.layers.{layer}.{norm}_layernorm.weight"] = [width]
    header, end = {}, 0
    for name, shape in shapes.items():
        begin, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "F16", "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    (folder / "config.json").write_text(json.dumps(config))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
    return end - gap
