#pragma once

#include <optional>

#include "models/layers/layer.h"

namespace weft::models {

/// Causal attention with grouped heads. One spec serves training, prompts and decoding.
struct AttentionSpec {
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;
  std::int64_t window = 0;                ///< 0 sees all tokens.
  float scale = 0;                        ///< 0 takes 1 / √head_size.
  std::optional<std::size_t> rotary = 0;  ///< Which of `Flow::rotations` turns q and k, if any.
  /// If positive, queries grow by 1 + this · ln(1 + ⌊position / `temperature_period`⌋).
  double temperature = 0;
  std::int64_t temperature_period = 1;

  bool has_qkv_bias = false;
  bool has_output_bias = false;
  bool is_fused = false;           ///< One matrix, "qkv_proj", gives q, k and v.
  bool normalizes_heads = false;   ///< Those of q and k, each with a gain.
  bool normalizes_values = false;  ///< Without a gain.
  bool keys_are_values = false;    ///< Before those norms, so that there is no "v_proj".
  bool gates_output = false;       ///< "q_proj" also gives a sigmoid gate on each head's result.
  bool has_sinks = false;          ///< See `ops::attention`.
  /// If set, it has no keys or values of its own, and reads those of this block.
  std::optional<std::int64_t> source{};

  std::string_view output_name = "o_proj";
  std::string_view head_norm_name = "norm";  ///< After "q_" and "k_".
};

/// Its scope is "self_attn".
[[nodiscard]] Layer make_layer(const Site& block, const AttentionSpec& spec);

}  // namespace weft::models
