"""Writes activations.json: transformers' hidden states and attention maps for the tiny models.

python tests/oracle/activations.py
"""

from pathlib import Path
from typing import Any

import tiny_gpt2
import tiny_llama
import torch
from reference import write_answers

PLACES = [3, 7]


def answers(model: Any) -> dict[str, Any]:
    model.set_attn_implementation("eager")
    found = model(torch.tensor([tiny_gpt2.IDS]), output_hidden_states=True, output_attentions=True)
    return {
        "hidden": [state[0, PLACES].flatten().tolist() for state in found.hidden_states],
        "attention": [weights[0, :, PLACES].flatten().tolist() for weights in found.attentions],
    }


if __name__ == "__main__":
    qwen3 = tiny_llama.build(tiny_llama.SIZES | tiny_llama.MODELS["qwen3"])
    write_answers(Path(__file__), {"gpt2": answers(tiny_gpt2.build()), "qwen3": answers(qwen3)})
