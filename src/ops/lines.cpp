#include "ops/lines.h"

#include <limits>

#include "ops/common.h"

namespace weft::ops {

Tensor as_lines(const Tensor& x, int axis) {
  const Shape& shape = x.shape();
  const auto along = shape.begin() + axis_of(x, axis);
  return reshape(
      x, {element_count({shape.begin(), along}), *along, element_count({along + 1, shape.end()})});
}

Tensor from_lines(const Tensor& lines, const Tensor& like, int axis) {
  Shape shape = like.shape();
  shape[axis_of(like, axis)] = lines.size(1);
  return reshape(lines, shape);
}

Tensor as_ids(const Tensor& integers, std::int64_t extent, std::string_view op) {
  const DType dtype = integers.dtype();
  require_inputs(!is_floating(dtype) && dtype != DType::Bool, op, "integers as indices",
                 {graph::type_of(integers)});
  require(extent < std::numeric_limits<std::int32_t>::max(), op, " cannot index ", extent,
          " elements with 32 bits; split the axis.");
  if (dtype == DType::I32) return integers;
  const Tensor capped = minimum(integers, extent);
  return cast(dtype == DType::U32 ? capped : maximum(capped, -extent - 1), DType::I32);
}

}  // namespace weft::ops
