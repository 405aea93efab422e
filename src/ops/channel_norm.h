#pragma once

#include <weft/tensor.h>

namespace weft::ops {

struct BatchNormed {
  Tensor result;
  Tensor mean;      ///< [C]
  Tensor variance;  ///< [C], without Bessel's correction.
};

/// `batch_norm` by the statistics of the batch, which it gives too.
[[nodiscard]] BatchNormed norm_by_batch(const Tensor& x, const Tensor& gain, const Tensor& bias,
                                        float epsilon);

}  // namespace weft::ops
