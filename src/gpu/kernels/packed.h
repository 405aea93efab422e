#pragma once

#include <array>
#include <vector>

#include "gpu/kernels/lowering.h"
#include "ops/packed.h"

namespace weft::gpu {

/// The 32 weights of one unit of a quantised row; see quant/format.h.
class PackedUnit {
 public:
  /// Loads a unit's words, and does nothing with them yet. A unit beyond the row decodes to zeros.
  [[nodiscard]] static std::vector<Expr> fetch(const ops::Packing& packing, const Operand& row,
                                               U32 unit);

  /// Decodes the `index`-th of the units whose words `fetched` lists, times `gain`.
  PackedUnit(const quant::Format& format, const std::vector<Expr>& fetched, int index = 0,
             float gain = 1);

  /// The weights from 4 · quad on.
  [[nodiscard]] F32 weights(int quad) const;
  /// The dot product with eight vectors, with the scales taken out of the sum.
  [[nodiscard]] F32 dot(const std::vector<F32>& x) const;

 private:
  [[nodiscard]] F32 levels(int quad) const;

  quant::Format format_;
  std::vector<U32> low_, high_;
  std::array<F32, 2> scales_, offsets_;  ///< Of each half of the unit.
};

}  // namespace weft::gpu
