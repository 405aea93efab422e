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


GPT2 = Preset("gpt2", layers=12, heads=12, width=768, context=1024, vocabulary=50257, batch=16)
CHAR = Preset("char", layers=6, heads=6, width=384, context=256, vocabulary=65, batch=64)
TOY = Preset("char-small", layers=4, heads=4, width=128, context=64, vocabulary=65, batch=2)
