#pragma once

// The part of `config.json` that is the Llama family's own.

#include <weft/language_model.h>

#include "formats/json.h"

namespace weft::models {

/// Whether the projections to queries, keys and values have biases.
[[nodiscard]] inline bool has_qkv_bias(const ModelConfig& config) {
  return config.attention_bias || config.architecture == "qwen2";
}
/// Whether each head of the queries and the keys is normalised.
[[nodiscard]] inline bool has_qk_norm(const ModelConfig& config) {
  return config.architecture == "qwen3";
}

/// How many tokens a query of this layer sees, or 0 for all.
[[nodiscard]] std::int64_t window_of(const ModelConfig& config, std::int64_t layer);

/// All but the special tokens. `source` names the file in errors.
[[nodiscard]] ModelConfig llama_from_json(const Json& json, const std::string& source);
[[nodiscard]] Json llama_to_json(const ModelConfig& config);

}  // namespace weft::models
