"""Writes tiny_llama.json: what transformers computes for tiny models of the Llama family.

python tests/oracle/tiny_llama.py
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from reference import write_answers
from tiny_gpt2 import VOCABULARY, formula, tokens, train
from transformers import AutoConfig, AutoModelForCausalLM

POSITIONS = [0, 7, 299]
SIZES = {
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "hidden_size": 16,
    "intermediate_size": 24,
    "max_position_embeddings": 512,
    "vocab_size": VOCABULARY,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
DIVISORS = [1.0, 1.5, 3.0, 8.0]
MODELS: dict[str, dict[str, Any]] = {
    "llama2": {"model_type": "llama", "num_key_value_heads": 4},
    "linear": {"model_type": "llama", "rope_scaling": {"type": "linear", "factor": 4.0}},
    "llama3": {
        "model_type": "llama",
        "head_dim": 16,
        "tie_word_embeddings": True,
        "rope_theta": 5000.0,
        "rope_scaling": LLAMA3,
    },
    "divisors": {
        "model_type": "llama",
        "head_dim": 8,
        "rope_scaling": {
            "rope_type": "longrope",
            "factor": 1.0,
            "attention_factor": 1.0,
            "original_max_position_embeddings": 512,
            "short_factor": DIVISORS,
            "long_factor": DIVISORS,
        },
    },
    "mistral": {"model_type": "mistral", "sliding_window": 5, "rms_norm_eps": 0.01},
    "layer_types": {
        "model_type": "mistral",
        "num_hidden_layers": 4,
        "head_dim": 4,
        "sliding_window": 5,
        "layer_types": ["full_attention", "sliding_attention"] * 2,
    },
    "qwen_layer_types": {
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": 5,
        "layer_types": ["sliding_attention", "full_attention"],
    },
    "original_context": {
        "model_type": "llama",
        "head_dim": 16,
        "original_max_position_embeddings": 32,
        "rope_scaling": YARN,
    },
    "qwen2": {
        "model_type": "qwen2",
        "head_dim": 16,
        "sliding_window": 5,
        "rope_parameters": YARN | {"rope_theta": 1000.0},
    },
    "qwen3": {
        "model_type": "qwen3",
        "head_dim": 8,
        "attention_bias": True,
        "use_sliding_window": True,
        "sliding_window": 5,
        "max_window_layers": 1,
        "rope_scaling": YARN | {"beta_fast": 8.0, "truncate": False, "attention_factor": 1.2},
    },
}


def build(settings: dict[str, Any]) -> Any:
    auto: Any = AutoModelForCausalLM
    # Only on reading a file does transformers choose another class for "layer_types".
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "config.json").write_text(json.dumps(settings))
        model = auto.from_config(AutoConfig.from_pretrained(folder))
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.copy_(formula(name, parameter.numel()).view_as(parameter))
    return model.eval()


def answers(settings: dict[str, Any]) -> dict[str, Any]:
    model = build(settings)
    logits = model(torch.tensor([tokens(POSITIONS[-1] + 1, 3)])).logits
    return {
        "config": settings,
        "parameters": model.num_parameters(),
        "logits": logits[0, POSITIONS].flatten().tolist(),
    }


if __name__ == "__main__":
    found = {name: answers(SIZES | settings) for name, settings in MODELS.items()}
    write_answers(Path(__file__), found | train(build(SIZES | MODELS["qwen3"])))
