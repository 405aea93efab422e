"""Writes state dicts to tests/fixtures/pytorch, each with PyTorch's answers beside it.

python tests/oracle/layers.py

tests/nn/pytorch_test.cpp builds the same layers in Weft.
"""

from collections import OrderedDict
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaAttention, LlamaRotaryEmbedding

FOLDER = Path(__file__).parents[1] / "fixtures" / "pytorch"


def save(name: str, module: nn.Module, answers: dict[str, Tensor]) -> None:
    save_file(module.state_dict(), FOLDER / f"{name}.safetensors")
    save_file({k: v.contiguous() for k, v in answers.items()}, FOLDER / f"{name}.answers")


def square() -> None:
    layer, x = nn.Linear(3, 3), torch.randn(2, 3)
    save("square", layer, {"x": x, "y": layer(x)})
    save_file(layer.state_dict(), FOLDER / "square-with-format.safetensors", {"format": "pt"})


def convolutional() -> None:
    layers = OrderedDict[str, nn.Module](
        conv=nn.Conv2d(2, 4, (3, 2), padding=1),
        norm=nn.BatchNorm2d(4, momentum=0.3),
        pool=nn.MaxPool2d(2),
        up=nn.ConvTranspose2d(4, 6, 2, stride=2, groups=2, bias=False),
        groups=nn.GroupNorm(3, 6),
        mean=nn.AvgPool2d(2),
        enlarge=nn.Upsample(scale_factor=2),
        adapt=nn.AdaptiveMaxPool2d((1, 3)),
        flatten=nn.Flatten(2),
        line=nn.Conv1d(6, 3, 2),
        back=nn.ConvTranspose1d(3, 2, 3),
        last=nn.AdaptiveAvgPool1d(3),
        linear=nn.Linear(3, 5),
    )
    model, x = nn.Sequential(layers), torch.randn(3, 2, 6, 5)
    for parameter in model.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    model(x * 2)
    save_file(model.state_dict(), FOLDER / "convolutional.safetensors")
    answers = {"x": x, "training": model(x), "inference": model.eval()(x)}
    save_file(answers, FOLDER / "convolutional.answers")


def attention() -> None:
    config = LlamaConfig(hidden_size=16, num_attention_heads=4, num_key_value_heads=2, head_dim=8)
    config._attn_implementation = "sdpa"
    layer, x = LlamaAttention(config, 0), 3 * torch.randn(2, 5, 16)
    rotation = LlamaRotaryEmbedding(config)(x, torch.arange(5)[None])
    memory, mask = 3 * torch.randn(2, 7, 16), torch.rand(2, 1, 1, 7) > 0.3
    heads = (
        projection(source).unflatten(2, (-1, 8)).transpose(1, 2)
        for projection, source in (
            (layer.q_proj, x),
            (layer.k_proj, memory),
            (layer.v_proj, memory),
        )
    )
    q, k, v = heads
    mixed = nn.functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
    across = layer.o_proj(mixed.transpose(1, 2).flatten(2))
    within = layer(x, rotation, None)[0]
    save("attention", layer, dict(x=x, memory=memory, mask=mask, within=within, across=across))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(0)
    with torch.no_grad():
        square()
        convolutional()
        attention()
