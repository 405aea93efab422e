#pragma once

#include <functional>
#include <optional>
#include <string>

#include "gpu/kernels/stage.h"

namespace weft::gpu {

/// Lets a matrix unit that takes only f16 multiply bf16. Values are divided by a power of two, the
/// unit, which puts the largest one so far just below 2¹⁵, and the f32 sums are multiplied by it
/// afterwards. Since a bf16 has three digits fewer than an f16, nothing rounds within a factor of
/// 2³¹ of that largest value, and what lies further below is off by at most 2⁻³⁹ of it.
///
/// Infinities and NaNs do not count as largest, so they spoil only the sums that they are part of.
class TileScale {
 public:
  /// Gets the power of two by which sums that were taken under a smaller unit must shrink.
  using Shrink = std::function<void(F32)>;

  /// The most shared memory that the scales of one kernel take.
  static constexpr int kSharedBytes = 512;

  /// Unless the scale `is_needed`, its unit is 1 and it adds no code.
  TileScale(std::string name, bool is_needed);

  [[nodiscard]] F32 unit() const;

  /// Makes a stage of bf16 commit f16, under one unit for the workgroup. The scale must outlive it.
  [[nodiscard]] Stage applied_to(const Stage& stage, const Shrink& shrink = {});
  /// Divides the `values` of each thread, under one unit for the subgroup.
  void apply_to(std::vector<std::vector<F32>>& values, const Shrink& shrink);

 private:
  /// Raises the unit for values below 2^(`exponent` - 127), and returns its inverse.
  F32 cover(U32 exponent, const Shrink& shrink);

  std::string name_;
  std::optional<Var<U32>> exponent_;  ///< The largest that `cover` has seen.
};

/// The rows of a bf16 matrix as f16, each divided by a unit of its own.
struct ScaledRows {
  View halves;  ///< Contiguous along the same axis as the matrix.
  View units;
};

/// Scales a matrix in a pass of its own, which pays where a product stages each tile many times.
/// One axis must be contiguous, and hold a multiple of four elements.
[[nodiscard]] ScaledRows scale_rows(Lowering& lowering, const View& matrix);

}  // namespace weft::gpu
