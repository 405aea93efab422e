#include "ops/sort.h"

#include <limits>

#include "ops/common.h"
#include "ops/indexing.h"
#include "ops/lines.h"

namespace weft {
namespace ops {
namespace {

Sorted first_in_order(const Tensor& x, int axis, std::int64_t count, Order order) {
  const Tensor lines = as_lines(x, axis);
  const Tensor places = count == 0
                            ? zeros({lines.size(0), 0, lines.size(2)}, DType::I32, x.device())
                            : graph::make<ArgSort>({lines}, count, order);
  return {from_lines(gather_lines(lines, places), x, axis), from_lines(places, x, axis)};
}

}  // namespace

std::string ArgSort::describe() const {
  return concat(order == Order::Ascending ? "smallest(" : "largest(", count, ")");
}

Types ArgSort::infer(const Types& inputs) const {
  const Shape& shape = inputs[0].shape;
  require(shape[1] <= std::numeric_limits<std::int32_t>::max() / 2, "An axis of ", shape[1],
          " elements is too long to sort; split it.");
  return {{{shape[0], count, shape[2]}, DType::I32}};
}

}  // namespace ops

Sorted sort(const Tensor& x, int axis) {
  return ops::first_in_order(x, axis, x.size(axis), ops::Order::Ascending);
}

Sorted top_k(const Tensor& x, std::int64_t k, int axis) {
  require(k >= 0 && k <= x.size(axis), "top_k cannot take ", k, " elements from axis ", axis,
          " of ", x.shape(), "; k must be from 0 to its extent.");
  return ops::first_in_order(x, axis, k, ops::Order::Descending);
}

}  // namespace weft
