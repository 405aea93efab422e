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

  /// The four levels from 4 · quad on as signed bytes. A half's weights are its scale times its
  /// levels, plus its offset.
  [[nodiscard]] U32 level_bytes(int quad) const;
  /// The same but cheaper, with each level raised by `byte_bias(format)`.
  [[nodiscard]] U32 biased_bytes(int quad) const;
  [[nodiscard]] static int byte_bias(const quant::Format& format) {
    return format.low_bits == 8 ? 0 : zero_of(format);
  }
  [[nodiscard]] F32 scale(int half) const { return scales_[half]; }
  /// Only for a format that has offsets.
  [[nodiscard]] F32 offset(int half) const { return offsets_[half]; }

 private:
  [[nodiscard]] static int zero_of(const quant::Format& format) {
    return format.spacing == quant::Spacing::E2m1 ? 16 : format.zero;
  }
  [[nodiscard]] F32 levels(int quad) const;

  quant::Format format_;
  std::vector<U32> low_, high_;
  std::array<F32, 2> scales_, offsets_;  ///< Of each half of the unit.
};

}  // namespace weft::gpu
