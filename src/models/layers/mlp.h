#pragma once

#include <array>

#include "models/layers/layer.h"

namespace weft::models {

/// How a gate and the values that it lets through become one tensor.
using Gating = std::function<Tensor(const Tensor& gate, const Tensor& up)>;

// From "GLU Variants Improve Transformer" (Shazeer, 2020).
[[nodiscard]] inline Tensor swiglu(const Tensor& gate, const Tensor& up) { return silu(gate) * up; }
[[nodiscard]] inline Tensor geglu(const Tensor& gate, const Tensor& up) { return gelu(gate) * up; }

/// down(gating(gate x, up x)).
struct MlpSpec {
  std::int64_t width = 0;
  Gating gating = swiglu;
  bool is_fused = false;  ///< One matrix, "gate_up_proj", gives both.
  std::string_view scope = "mlp";
  std::array<std::string_view, 3> names{"gate_proj", "up_proj", "down_proj"};
};

[[nodiscard]] Layer make_layer(const Site& block, const MlpSpec& spec);

}  // namespace weft::models
