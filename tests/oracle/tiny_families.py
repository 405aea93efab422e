"""A tiny random model of each family, with every feature that the family brings."""

from copy import deepcopy
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

VOCABULARY = 31
SIZES = {
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "hidden_size": 32,
    "intermediate_size": 32,
    "max_position_embeddings": 512,
    "vocab_size": VOCABULARY,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}
EXPERTS = {"num_experts_per_tok": 2, "num_experts": 4, "moe_intermediate_size": 16}
QWEN3_5 = {
    "layer_types": ["linear_attention", "full_attention"],
    "full_attention_interval": 2,
    "head_dim": 16,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1000.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [2, 1, 1],
    },
}
GEMMA4 = {
    "model_type": "gemma4_text",
    "head_dim": 8,
    "global_head_dim": 16,
    "sliding_window": 5,
    "layer_types": ["sliding_attention", "full_attention"],
    "final_logit_softcapping": 3.0,
    "hidden_size_per_layer_input": 0,
    "vocab_size_per_layer_input": VOCABULARY,
}
GRANITE = {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.25,
    "residual_multiplier": 0.5,
    "logits_scaling": 2.0,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
MODELS: dict[str, dict[str, Any]] = {
    "qwen3_5": {"model_type": "qwen3_5_text"} | QWEN3_5,
    "qwen3_5_moe": {"model_type": "qwen3_5_moe_text", "shared_expert_intermediate_size": 24}
    | QWEN3_5
    | EXPERTS,
    "gemma3": {
        "model_type": "gemma3_text",
        "num_hidden_layers": 6,
        "hidden_size": 16,
        "intermediate_size": 16,
        "head_dim": 8,
        "query_pre_attn_scalar": 8,
        "sliding_window": 5,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    },
    "gemma4_e": GEMMA4
    | {
        "num_hidden_layers": 4,
        "intermediate_size": 16,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 8,
    },
    "gemma4_moe": GEMMA4
    | {
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 1,
        "enable_moe_block": True,
        "num_experts": 4,
        "top_k_experts": 2,
        "moe_intermediate_size": 16,
    },
    "gpt_oss": {
        "model_type": "gpt_oss",
        "head_dim": 8,
        "sliding_window": 5,
        "num_local_experts": 4,
        "num_experts_per_tok": 2,
        "rope_parameters": YARN | {"rope_theta": 1000.0, "truncate": False},
    },
    "qwen3_moe": {"model_type": "qwen3_moe", "head_dim": 8, "norm_topk_prob": True} | EXPERTS,
    "granite": {"model_type": "granite"} | GRANITE,
    "granitemoe": {"model_type": "granitemoe", "num_local_experts": 4, "intermediate_size": 16}
    | GRANITE,
    "phi3": {
        "model_type": "phi3",
        "original_max_position_embeddings": 128,
        "partial_rotary_factor": 0.75,
        "rope_scaling": {
            "rope_type": "longrope",
            "short_factor": [1.0, 1.25, 1.5],
            "long_factor": [1.5, 3.0, 8.0],
        },
    },
    "smollm3": {"model_type": "smollm3", "num_hidden_layers": 4, "intermediate_size": 16},
    "ministral3": {
        "model_type": "ministral3",
        "head_dim": 8,
        "rope_parameters": YARN
        | {"rope_theta": 1000.0, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.5},
    },
    "lfm2": {
        "model_type": "lfm2",
        "layer_types": ["conv", "full_attention"],
        "intermediate_size": 40,
        "block_multiple_of": 8,
    },
}


def build(name: str, **changes: Any) -> Any:
    """Every weight is away from its usual start, so that none can be left out unnoticed."""
    auto: Any = AutoModelForCausalLM
    model = auto.from_config(AutoConfig.for_model(**deepcopy(SIZES | MODELS[name] | changes)))
    random = torch.Generator().manual_seed(len(name))
    for key, weight in model.state_dict().items():
        noise = torch.randn(weight.shape, generator=random)
        if weight.dim() == 1:
            centre = 1.0 if key.endswith(("norm.weight", "scale", "scalar")) else 0.0
            is_offset = "norm" in key and not weight.any()
            values = 0.3 * noise + (0.0 if is_offset else max(centre, float("norm" in key)))
        else:
            # gpt-oss clamps its experts' activations at 7, which these reach.
            values = noise * (1.0 if name == "gpt_oss" and "gate_up" in key else 0.2)
        weight.copy_(values.bfloat16())
    return model.eval()
