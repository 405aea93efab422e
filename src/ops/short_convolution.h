#pragma once

// A causal convolution of each channel on its own, over a few tokens:
//
//   y[t, c] = Σ taps[c, j] · x[t - (K - 1) + j, c]

#include <optional>
#include <string>
#include <vector>

#include "graph/op.h"
#include "ops/recurrent.h"

namespace weft::ops {

/// x [B, T, C] and taps [C, K] in f32 or f64, then a `Recurrence` whose states [K - 1, C] are the
/// last inputs of each sequence → y [B, T, C], and those states.
struct ContinuedConvolution final : graph::Op {
  [[nodiscard]] std::string describe() const override { return "continued_convolution"; }
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
  [[nodiscard]] std::optional<graph::Overwrite> overwrite() const override;
};

/// Zeros come before each row, and before each of the examples that `sequence_ids` [B, T] mark.
[[nodiscard]] Tensor short_convolution(const Tensor& x, const Tensor& taps,
                                       const Tensor& sequence_ids = {});
[[nodiscard]] Tensor short_convolution(const Tensor& x, const Tensor& taps,
                                       const Recurrence& recurrence);

}  // namespace weft::ops
