#pragma once

#include "gpu/kernels/lowering.h"

namespace weft::gpu {

/// The mean and the scale of a row that a team shares.
struct RowNorm {
  F32 mean;
  F32 scale;

  /// Loads widen to f32, since the squares of f16 activations overflow. The mean is subtracted
  /// before squaring, which keeps the variance of a row far from zero accurate.
  RowNorm(const Operand& row, const ops::NormSpec& spec, Team team, int lanes);

  [[nodiscard]] F32 operator()(F32 x) const { return (x - mean) * scale; }
};

}  // namespace weft::gpu
