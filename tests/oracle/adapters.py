"""Writes adapters.json: what PEFT saves and computes for LoRAs on the tests' tiny models.

python tests/oracle/adapters.py
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import tiny_gpt2
import tiny_llama
import torch
from peft import LoraConfig, get_peft_model
from reference import write_answers
from safetensors.torch import load_file

ADAPTERS: dict[str, tuple[str, dict[str, Any]]] = {
    "gpt2": ("gpt2", {"target_modules": ["c_attn", "c_proj", "c_fc"], "fan_in_fan_out": True}),
    "llama3": ("llama3", {"target_modules": "all-linear"}),
    "qwen2": ("qwen2", {"target_modules": ["q_proj", "k_proj", "v_proj", "o_proj"]}),
    "llama2": ("llama2", {"target_modules": ["q_proj", "v_proj", "absent"], "use_rslora": True}),
    "one_layer": ("llama2", {"target_modules": ["k_proj", "up_proj"], "layers_to_transform": [1]}),
    "pattern": ("llama2", {"target_modules": r".*\.0\.mlp\.(gate|down)_proj"}),
}


def base_model(name: str) -> Any:
    if name == "gpt2":
        return tiny_gpt2.build()
    return tiny_llama.build(tiny_llama.SIZES | tiny_llama.MODELS[name])


def answers(base: str, settings: dict[str, Any]) -> dict[str, Any]:
    config = LoraConfig(r=2, lora_alpha=3, task_type="CAUSAL_LM", **settings)
    model: Any = get_peft_model(base_model(base), config).eval()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                values = tiny_gpt2.formula(name.replace(".default", ""), parameter.numel())
                parameter.copy_(values.view_as(parameter))
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        saved = json.loads((Path(folder) / "adapter_config.json").read_text())
        tensors = load_file(Path(folder) / "adapter_model.safetensors")
    if isinstance(saved["target_modules"], list):
        saved["target_modules"].sort()
    return {
        "base": base,
        "config": saved,
        "shapes": {name: list(tensor.shape) for name, tensor in tensors.items()},
        "last_logits": model(torch.tensor([tiny_gpt2.IDS])).logits[0, -1].tolist(),
    } | tiny_gpt2.train(model)


if __name__ == "__main__":
    write_answers(Path(__file__), {name: answers(*case) for name, case in ADAPTERS.items()})
