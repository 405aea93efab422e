#include "models/gguf_layout.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/fail.h"
#include "quant/types.h"

namespace weft::models {
namespace {

struct Role {
  std::string_view scope;  ///< In transformers, and within its block if it is in one.
  std::string_view name;
};

constexpr auto kRoles = std::to_array<Role>({
    {"lm_head", "output"},
    // The Llama family
    {"model.embed_tokens", "token_embd"},
    {"model.norm", "output_norm"},
    {"input_layernorm", "attn_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"self_attn.o_proj", "attn_output"},
    {"post_attention_layernorm", "ffn_norm"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    // GPT-2
    {"transformer.wte", "token_embd"},
    {"transformer.wpe", "position_embd"},
    {"transformer.ln_f", "output_norm"},
    {"ln_1", "attn_norm"},
    {"attn.c_attn", "attn_qkv"},
    {"attn.c_proj", "attn_output"},
    {"ln_2", "ffn_norm"},
    {"mlp.c_fc", "ffn_up"},
    {"mlp.c_proj", "ffn_down"},
});

/// Q4_K_M spends more bits on the first and last eighths of the layers, and every third between.
bool is_favoured(std::int64_t layer, std::int64_t layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - (layers / 8)) % 3 == 2;
}

BlockType preferred_type(const GgufSlot& slot, const ModelConfig& config,
                         Quantization quantization) {
  if (quantization == Quantization::Q8_0) return BlockType::Q8_0;
  const bool gives_logits = slot.name == (config.tied_head ? kGgufEmbedding : kGgufHead);
  if (quantization == Quantization::Q6_K || gives_logits) return BlockType::Q6_K;
  if (quantization == Quantization::Q4_0) return BlockType::Q4_0;
  const bool is_sensitive =
      slot.role == "attn_v" || slot.role == "attn_qkv" || slot.role == "ffn_down";
  return is_sensitive && is_favoured(slot.layer, config.layers) ? BlockType::Q6_K : BlockType::Q4_K;
}

/// A type with short blocks that is at least as exact.
BlockType fallback_for(BlockType type) {
  if (type == BlockType::Q4_K) return BlockType::Q5_0;
  return type == BlockType::Q6_K ? BlockType::Q8_0 : type;
}

}  // namespace

std::string gguf_architecture(const ModelConfig& config) {
  return config.architecture == "mistral" ? "llama" : config.architecture;
}

GgufSlot gguf_slot(const nn::ParameterSpec& spec, const ModelConfig& config) {
  const std::size_t dot = spec.name.rfind('.');
  std::string_view scope = std::string_view(spec.name).substr(0, dot);
  GgufSlot slot;
  for (const std::string_view blocks : {"model.layers.", "transformer.h."}) {
    if (!scope.starts_with(blocks)) continue;
    scope.remove_prefix(blocks.size());
    slot.layer = ascii::parse<std::int64_t>(ascii::take_until(scope, '.')).value();
    slot.name = concat("blk.", slot.layer, '.');
  }
  const auto role = std::ranges::find(kRoles, scope, &Role::scope);
  require(role != kRoles.end(), "GGUF has no name for ", spec.name, "; save it as safetensors.");
  slot.role = role->name;
  slot.name += concat(slot.role, spec.name.substr(dot));
  slot.transposed = config.architecture == "gpt2" && slot.layer >= 0 && spec.shape.size() == 2;
  if (gguf_architecture(config) == "llama" && (slot.role == "attn_q" || slot.role == "attn_k")) {
    slot.pairs = config.head_width() / 2;
  }
  return slot;
}

Encoding quantized_encoding(const nn::ParameterSpec& spec, const ModelConfig& config,
                            Quantization quantization) {
  const GgufSlot slot = gguf_slot(spec, config);
  if (spec.shape.size() < 2 || slot.name == kGgufPositions) return DType::F32;
  const std::int64_t width = spec.shape[slot.transposed ? 0 : 1];
  const BlockType preferred = preferred_type(slot, config, quantization);
  for (const BlockType type : {preferred, fallback_for(preferred)}) {
    if (quant::fits(type, width)) return type;
  }
  return DType::F16;
}

}  // namespace weft::models
