"""The shapes of Weft's presets, and the batches that they are timed with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    name: str
    layers: int
    heads: int
    width: int
    context: int
    vocabulary: int
    batch: int


@dataclass(frozen=True)
class Llama:
    name: str
    layers: int
    heads: int
    kv_heads: int
    width: int
    hidden: int
    vocabulary: int
    batch: int
    context: int


GPT2 = Preset("gpt2", layers=12, heads=12, width=768, context=1024, vocabulary=50257, batch=16)
CHAR = Preset("char", layers=6, heads=6, width=384, context=256, vocabulary=65, batch=64)
TOY = Preset("char-small", layers=4, heads=4, width=128, context=64, vocabulary=65, batch=2)

SMOL = Llama("smollm2-135m", 30, 9, 3, 576, 1536, 49152, batch=8, context=512)
LLAMA_1B = Llama("llama-3.2-1b", 16, 32, 8, 2048, 8192, 128256, batch=4, context=1024)
TOY_LLAMA = Llama("modern", 6, 6, 6, 384, 1024, 65, batch=1, context=16)
LORA_RANK = 16
