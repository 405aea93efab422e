#pragma once

#include "gpu/kernels/lowering.h"

namespace weft::gpu {

/// The columns of a row that one member of a team takes, `lanes` from each. The passes over them
/// are unrolled and equal loads are shared, so the row is read once and stays in registers.
[[nodiscard]] std::vector<U32> own_columns(Team team, std::int64_t width, int lanes);

[[nodiscard]] inline F32 whole_gain(F32 stored, const ops::NormSpec& spec) {
  return spec.adds_one ? stored + 1.0F : stored;
}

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
