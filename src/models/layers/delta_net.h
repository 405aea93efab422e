#pragma once

#include "models/layers/layer.h"

namespace weft::models {

/// Linear attention by `ops::DeltaRule`, between a short convolution and a gated norm. Its state
/// has one size however long the text is.
struct DeltaNetSpec {
  std::int64_t key_heads = 0;
  std::int64_t value_heads = 0;
  std::int64_t key_size = 0;
  std::int64_t value_size = 0;
  std::int64_t taps = 0;  ///< Of the convolution.

  [[nodiscard]] std::int64_t keys_width() const { return key_heads * key_size; }
  [[nodiscard]] std::int64_t values_width() const { return value_heads * value_size; }
  /// Of q, k and v together.
  [[nodiscard]] std::int64_t channels() const { return (2 * keys_width()) + values_width(); }
};

/// Its scope is "linear_attn".
[[nodiscard]] Layer make_layer(const Site& block, const DeltaNetSpec& spec);

}  // namespace weft::models
