#include "ops/common.h"

namespace weft {

Tensor flip(const Tensor& x, int axis) {
  const std::int64_t extent = x.size(axis);
  if (extent <= 1 || x.count() == 0) return x;
  const Tensor turned = transpose(x, 0, axis);
  const Tensor ids = extent - 1 - arange(extent, DType::I32, x.device());
  const Tensor rows = take_rows(reshape(turned, {extent, -1}), ids);
  return transpose(reshape(rows, turned.shape()), 0, axis);
}

}  // namespace weft
