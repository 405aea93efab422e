"""Writes families.json and tests/fixtures/families: tiny models and their right answers.

python tests/oracle/families.py PATH/TO/llama.cpp
"""

import importlib
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gguf
import torch
from peft import LoraConfig, get_peft_model
from reference import logprobs, write_answers
from safetensors.torch import load_file, save_file
from tiny_families import MODELS, VOCABULARY, build
from transformers import AutoModelForCausalLM

FIXTURES = Path(__file__).parent.parent / "fixtures/families"
# Beyond every window, two blocks of the cache, and the original context of scaled RoPE.
LONG, SHORT = 150, 20
# Each pair of factors cancels, but takes the activations between them beyond the range of f16.
OUTLIERS = {
    r"(gate|up)_proj|input_linear|\.w[13]\.": 2.0**9,
    r"down_proj|output_linear|\.w2\.": 2.0**-18,
    r"\.v_proj": 2.0**17,
    r"o_proj|self_attn\.out_proj": 2.0**-17,
}


def text(count: int, seed: int = 0) -> list[int]:
    return [(i * i + 7 * i * (seed + 1) + i // 9 + seed) % VOCABULARY for i in range(count)]


def load(folder: Path) -> Any:
    return AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )


def scores(model: Any, count: int) -> list[float]:
    return logprobs(model, text(count + 1), count, count)


def convert(folder: Path, name: str) -> None:
    """Runs llama.cpp's converter, without the tokenizer that these models lack."""
    conversion = importlib.import_module("conversion")
    config = json.loads((folder / "config.json").read_text())
    converter = conversion.get_model_class(config["architectures"][0])
    for each in (converter, getattr(converter, "Ministral3Model", converter)):
        each.set_vocab = lambda self: self.gguf_writer.add_tokenizer_model("no_vocab")
    converter.no_mtp = name.startswith("qwen3_5")
    stand_in = {"model": {"vocab": list(range(VOCABULARY))}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(stand_in))
    converter(folder, gguf.LlamaFileType.MOSTLY_BF16, folder.with_suffix(".gguf")).write()
    (folder / "tokenizer.json").unlink()


def with_outliers(folder: Path) -> Any:
    weights = load_file(folder / "model.safetensors")
    for name, weight in weights.items():
        for pattern, factor in OUTLIERS.items():
            if re.search(pattern, name):
                weight *= factor
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(folder / "config.json", scratch)
        save_file(weights, Path(scratch) / "model.safetensors")
        return load(Path(scratch))


def with_adapter(model: Any) -> Any:
    """Every matrix of the blocks but the routers has a LoRA, which has already learnt something."""
    layers = {
        name.split(".")[-1]
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear) and not re.search("lm_head|router|_gate$", name)
    }
    experts = {
        ".".join(name.split(".")[-2:])
        for name, weight in model.named_parameters()
        if weight.dim() == 3 and "conv" not in name
    }
    config = LoraConfig(r=2, target_modules=sorted(layers), target_parameters=sorted(experts))
    adapted = get_peft_model(model, config)
    torch.manual_seed(0)
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data = (0.1 * torch.randn(weight.shape)).bfloat16().float()
    return adapted


def training_losses(model: Any, weights: Iterable[torch.Tensor]) -> list[float]:
    optimizer = torch.optim.AdamW(weights, lr=0.001, betas=(0.9, 0.99), eps=1e-4, weight_decay=0)
    losses = []
    for step in range(10):
        batch = torch.tensor([text(13, 2 * (step % 2) + row) for row in range(2)])
        logits = model(batch[:, :-1], use_cache=False).logits
        loss: Any = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def describe(name: str) -> dict[str, Any]:
    folder = FIXTURES / name
    build(name).bfloat16().save_pretrained(folder)
    convert(folder, name)
    model = load(folder)
    greedy = text(SHORT)
    for _ in range(8):
        greedy.append(int(model(torch.tensor([greedy])).logits[0, -1].argmax()))
    answers = {
        "parameters": sum(w.numel() for w in set(model.state_dict(keep_vars=True).values())),
        "last_logits": model(torch.tensor([text(LONG)])).logits[0, -1].tolist(),
        "long": scores(model, LONG),
        "short": scores(model, SHORT),
        "greedy": greedy[SHORT:],
        "outliers": scores(with_outliers(folder), SHORT),
        "outliers_in_bf16": scores(with_outliers(folder).bfloat16(), SHORT),
        "losses": training_losses(model, model.parameters()),
    }
    adapted = with_adapter(load(folder))
    adapter = FIXTURES / f"{name}-lora"
    adapted.peft_config["default"].base_model_name_or_path = None
    adapted.save_pretrained(adapter, save_embedding_layers=False)
    for extra in (adapter / "README.md", folder / "generation_config.json"):
        extra.unlink()
    settings = json.loads((adapter / "adapter_config.json").read_text())
    settings["base_model_name_or_path"] = f"../{name}"
    settings["target_modules"].sort()
    (adapter / "adapter_config.json").write_text(json.dumps(settings) + "\n")
    trainable = [weight for weight in adapted.parameters() if weight.requires_grad]
    return answers | {
        "adapted": scores(adapted, SHORT),
        "lora_losses": training_losses(adapted, trainable),
    }


def main() -> None:
    sys.path.append(sys.argv[1])
    write_answers(Path(__file__), {name: describe(name) for name in MODELS}, digits=6)


if __name__ == "__main__":
    main()
