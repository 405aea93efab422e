#pragma once

#include <vector>

#include "gpu/kernels/lowering.h"
#include "ops/convolution.h"

namespace weft::gpu {

/// The matrix with a row for each window of a convolution, which holds the channels of one tap
/// after another. It exists only as arithmetic on addresses.
struct Patches {
  View image;  ///< [N, H, W, G, C], where C is a multiple of four.
  ops::ConvolutionSpec spec;
  /// Whether a product sums along the rows, as a convolution does. The gradient of its weights sums
  /// down the columns.
  bool along_k = true;
};

/// That matrix for one group, as an operand [k, x] of a product. What lies outside loads as zero.
class PatchOperand {
 public:
  PatchOperand(Kernel& k, const Patches& patches, U32 group);

  [[nodiscard]] bool along_k() const { return patches_.along_k; }
  [[nodiscard]] DType dtype() const { return image_.dtype(); }
  /// Eight elements of a row of patches, from a column that is a multiple of eight.
  [[nodiscard]] U32 load_halves(U32 k, U32 x) const;
  /// `deep` by four elements, as `Operand::load_patch` gives them. `deep` divides k and four.
  [[nodiscard]] std::vector<std::vector<F32>> load_patch(U32 k, int deep, U32 x) const;

 private:
  [[nodiscard]] std::int64_t channels() const { return image_.size(3); }
  /// The channels of the position that a window sees at the tap of `column`.
  [[nodiscard]] Operand position(U32 window, U32 column) const;
  [[nodiscard]] F32 load(U32 window, U32 column, int lanes) const;

  const Patches& patches_;
  Operand image_;
};

}  // namespace weft::gpu
