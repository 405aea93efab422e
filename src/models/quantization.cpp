#include "models/quantization.h"

#include "models/family.h"
#include "models/gguf_config.h"
#include "quant/types.h"

// The recipes go by the names that tensors have in GGUF, as llama.cpp's do.

namespace weft::models {
namespace {

bool has_part(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

/// The K_M recipes spend more bits on the first and last eighths of the layers, and every third
/// between.
bool is_favoured(std::int64_t layer, std::int64_t layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - (layers / 8)) % 3 == 2;
}

BlockType preferred_type(const nn::ParameterSpec& spec, const ModelConfig& config,
                         Quantization quantization) {
  if (quantization == Quantization::MXFP4 && is_experts(spec)) return BlockType::MXFP4;
  if (quantization == Quantization::Q8_0 || quantization == Quantization::MXFP4)
    return BlockType::Q8_0;
  const Family& family = family_of(config);
  const std::string name = family.gguf_name_of(spec.name);
  const bool gives_logits = name == (config.tied_head ? kGgufEmbedding : kGgufHead);
  if (quantization == Quantization::Q6_K || gives_logits) return BlockType::Q6_K;
  if (quantization == Quantization::Q4_0) return BlockType::Q4_0;
  const bool is_sensitive =
      has_part(name, ".attn_v.") || has_part(name, ".attn_qkv.") || has_part(name, ".ffn_down");
  if (is_sensitive && is_favoured(family.locate(spec.name).first, config.layers))
    return BlockType::Q6_K;
  return quantization == Quantization::Q5_K_M ? BlockType::Q5_K : BlockType::Q4_K;
}

/// A type with short blocks that is at least as exact.
BlockType fallback_for(BlockType type) {
  if (type == BlockType::Q4_K) return BlockType::Q5_0;
  return type == BlockType::Q5_K || type == BlockType::Q6_K ? BlockType::Q8_0 : type;
}

}  // namespace

bool is_kept_exact(const nn::ParameterSpec& spec, const ModelConfig& config) {
  if (spec.shape.size() != 2) return !is_experts(spec);
  const std::string name = family_of(config).gguf_name_of(spec.name);
  return name.ends_with(".bias") || name == kGgufTokenTypes || name.starts_with("cls.") ||
         has_part(name, ".ffn_gate_inp");
}

Encoding quantized_encoding(const nn::ParameterSpec& spec, const ModelConfig& config,
                            Quantization quantization) {
  if (is_kept_exact(spec, config)) return DType::F32;
  const Placement placement = family_of(config).placements(config, spec, FileFormat::Gguf).front();
  if (placement.name == kGgufPositions) return DType::F32;
  const BlockType preferred = preferred_type(spec, config, quantization);
  for (const BlockType type : {preferred, fallback_for(preferred)}) {
    if (quant::fits(type, placement.stored_shape().back())) return type;
  }
  return DType::F16;
}

}  // namespace weft::models
