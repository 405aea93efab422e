"""Writes a GPT-2 with random weights, as a GGUF file or a Hugging Face folder, with numpy alone."""

import itertools
import json
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from presets import Preset

Array = NDArray[np.floating]

GGUF_ALIGNMENT = 32
GGUF_U32, GGUF_F32, GGUF_STRING = 4, 6, 8


def weights(preset: Preset) -> Iterator[tuple[str, str, Array]]:
    """Each tensor's name in transformers, its name in GGUF, and its values as transformers has."""
    generator = np.random.default_rng(0)
    width = preset.width

    def noise(*shape: int) -> Array:
        return (generator.random(shape, dtype=np.float32) - np.float32(0.5)) * np.float32(0.07)

    def layer(name: str, gguf: str, weight: Array) -> Iterator[tuple[str, str, Array]]:
        yield f"{name}.weight", f"{gguf}.weight", weight
        yield f"{name}.bias", f"{gguf}.bias", noise(weight.shape[-1])

    gain = np.ones(width, np.float32)
    yield "wte.weight", "token_embd.weight", noise(preset.vocabulary, width)
    yield "wpe.weight", "position_embd.weight", noise(preset.context, width)
    for i in range(preset.layers):
        yield from layer(f"h.{i}.ln_1", f"blk.{i}.attn_norm", gain)
        yield from layer(f"h.{i}.attn.c_attn", f"blk.{i}.attn_qkv", noise(width, 3 * width))
        yield from layer(f"h.{i}.attn.c_proj", f"blk.{i}.attn_output", noise(width, width))
        yield from layer(f"h.{i}.ln_2", f"blk.{i}.ffn_norm", gain)
        yield from layer(f"h.{i}.mlp.c_fc", f"blk.{i}.ffn_up", noise(width, 4 * width))
        yield from layer(f"h.{i}.mlp.c_proj", f"blk.{i}.ffn_down", noise(4 * width, width))
    yield from layer("ln_f", "output_norm", gain)


def gguf_string(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def gguf_value(value: int | float | str) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", GGUF_STRING) + gguf_string(value)
    if isinstance(value, int):
        return struct.pack("<II", GGUF_U32, value)
    return struct.pack("<If", GGUF_F32, value)


def aligned(data: bytes) -> bytes:
    return data + bytes(-len(data) % GGUF_ALIGNMENT)


def write_gguf(preset: Preset, path: Path) -> None:
    """Matrices are f16 and [out, in], as llama.cpp's converter makes them. It has no tokenizer."""
    settings: dict[str, int | float | str] = {
        "general.architecture": "gpt2",
        "gpt2.block_count": preset.layers,
        "gpt2.context_length": preset.context,
        "gpt2.embedding_length": preset.width,
        "gpt2.feed_forward_length": 4 * preset.width,
        "gpt2.attention.head_count": preset.heads,
        "gpt2.attention.layer_norm_epsilon": 1e-5,
        "gpt2.vocab_size": preset.vocabulary,
        "tokenizer.ggml.model": "no_vocab",
    }
    index = b"".join(gguf_string(key) + gguf_value(value) for key, value in settings.items())
    contents: list[bytes] = []
    for _, name, values in weights(preset):
        is_half = values.ndim == 2 and name != "position_embd.weight"
        stored = values.astype(np.float16) if is_half else values
        stored = stored.T if name.startswith("blk.") else stored
        offset = sum(map(len, contents))
        index += gguf_string(name) + struct.pack(
            f"<I{stored.ndim}QIQ", stored.ndim, *reversed(stored.shape), is_half, offset
        )
        contents.append(aligned(stored.tobytes()))
    header = b"GGUF" + struct.pack("<IQQ", 3, len(contents), len(settings))
    with path.open("wb") as file:
        file.writelines([aligned(header + index), *contents])


def write_tokenizer(preset: Preset, folder: Path) -> None:
    """A byte-level BPE as large as the model's, so that it takes as long to load as a real one."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    alphabet = [chr(code) for code in [*printable, *range(0x100, 0x200 - len(printable))]]
    count = preset.vocabulary - len(alphabet) - 1
    merges = list(itertools.islice(itertools.product(alphabet, alphabet), count))
    tokens = [*alphabet, *(a + b for a, b in merges), "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    lines = ["#version: 0.2", *(f"{a} {b}" for a, b in merges), ""]
    (folder / "merges.txt").write_text("\n".join(lines), encoding="utf-8")


def write_folder(preset: Preset, folder: Path) -> None:
    """The weights are f32, as those of the published GPT-2 are."""
    config = {
        "model_type": "gpt2",
        "n_layer": preset.layers,
        "n_head": preset.heads,
        "n_embd": preset.width,
        "n_positions": preset.context,
        "vocab_size": preset.vocabulary,
        "bos_token_id": preset.vocabulary - 1,
        "eos_token_id": preset.vocabulary - 1,
    }
    (folder / "config.json").write_text(json.dumps(config))
    write_tokenizer(preset, folder)

    tensors = {name: values for name, _, values in weights(preset)}
    ends = itertools.accumulate(values.nbytes for values in tensors.values())
    index = {
        name: {"dtype": "F32", "shape": values.shape, "data_offsets": [end - values.nbytes, end]}
        for (name, values), end in zip(tensors.items(), ends, strict=True)
    }
    header = json.dumps(index).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.writelines(values.data for values in tensors.values())
