#include "ops/reduce.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "ops/common.h"

namespace weft {
namespace ops {
namespace {

/// `x` as [outer, length, inner], with the chosen axes gathered where the last of them is.
Tensor gathered(const Tensor& x, const std::vector<bool>& chosen) {
  int last = x.rank() - 1;
  while (last >= 0 && !chosen[last]) --last;
  std::vector<int> order;
  Shape extents(3, 1);
  for (int group = 0; group < 3; ++group) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (group != (chosen[axis] ? 1 : axis < last ? 0 : 2)) continue;
      order.push_back(axis);
      extents[group] *= x.size(axis);
    }
  }
  return reshape(permute(x, order), extents);
}

/// `x` with the lines along `axes` replaced by what `combine` makes of them.
Tensor reduce_lines(const Tensor& x, const Axes& axes, bool keep,
                    const std::function<Tensor(Tensor)>& combine) {
  const std::vector<bool> chosen = chosen_axes(x, axes);
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!chosen[axis] || keep) shape.push_back(chosen[axis] ? 1 : x.size(axis));
  }
  const Tensor numbers = x.dtype() == DType::Bool ? cast(x, DType::I32) : x;
  return reshape(combine(gathered(numbers, chosen)), shape);
}

Tensor reduce(Reduction reduction, const Tensor& x, const Axes& axes, bool keep) {
  return reduce_lines(x, axes, keep,
                      [&](const Tensor& lines) { return graph::make<Reduce>({lines}, reduction); });
}

/// Multiplies one half of each line by the other until one element is left. The gradient of that
/// never divides, so it is right where a factor is zero.
Tensor multiply_out(const Tensor& factors) {
  Tensor lines = widen(factors);
  while (lines.size(1) != 1) {
    const std::int64_t half = std::max<std::int64_t>(ceil_div<std::int64_t>(lines.size(1), 2), 1);
    const Tensors halves = split(pad(lines, 1, 0, (2 * half) - lines.size(1), 1), 1, {half, half});
    lines = halves[0] * halves[1];
  }
  return lines;
}

/// `x` less its maximum along `axis`, whose exponential cannot overflow.
Tensor shifted(const Tensor& x, int axis) {
  require_inputs(is_floating(x.dtype()), "softmax", "floats", {graph::type_of(x)});
  Tensor wide = widen(x);
  if (x.size(axis) == 0) return wide;
  return wide - stop_gradient(max(wide, {axis}, true));
}

}  // namespace

std::string Reduce::describe() const {
  constexpr std::array kNames{"sum", "max", "min", "argmax"};
  return kNames[static_cast<std::size_t>(reduction)];
}

Types Reduce::infer(const Types& inputs) const {
  const auto& [shape, dtype] = inputs[0];
  require(shape[1] > 0 || reduction == Reduction::Sum, describe(),
          " is not defined over an axis without elements.");
  return {{{shape[0], shape[2]}, reduction == Reduction::ArgMax ? DType::I32 : widened(dtype)}};
}

Tensors Reduce::gradient(const Tensors& inputs, const Tensors& outputs,
                         const Tensors& cotangents) const {
  const Tensor& x = inputs[0];
  const Shape column{x.size(0), 1, x.size(2)};
  const Tensor g = reshape(cotangents[0], column);
  if (reduction == Reduction::Sum) return {broadcast_to(g, x.shape())};
  // Equal extremes share the gradient.
  const Tensor is_extreme = equal(x, reshape(outputs[0], column));
  return {where(is_extreme, g / sum(is_extreme, {1}, true), 0)};
}

}  // namespace ops

using ops::Reduction;

Tensor sum(const Tensor& x, const Axes& axes, bool keep) {
  return ops::reduce(Reduction::Sum, x, axes, keep);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keep) {
  const Tensor total = sum(is_floating(x.dtype()) ? x : cast(x, DType::F32), axes, keep);
  return total / (x.count() / std::max<std::int64_t>(total.count(), 1));
}

Tensor prod(const Tensor& x, const Axes& axes, bool keep) {
  return ops::reduce_lines(x, axes, keep, ops::multiply_out);
}

// A count in f32 may be rounded, but it cannot wrap around to zero.
Tensor any(const Tensor& x, const Axes& axes, bool keep) {
  return sum(cast(cast(x, DType::Bool), DType::F32), axes, keep) > 0;
}

Tensor all(const Tensor& x, const Axes& axes, bool keep) {
  return !any(!cast(x, DType::Bool), axes, keep);
}

Tensor max(const Tensor& x, const Axes& axes, bool keep) {
  return ops::convert(ops::reduce(Reduction::Max, x, axes, keep), x.dtype());
}

Tensor min(const Tensor& x, const Axes& axes, bool keep) {
  return ops::convert(ops::reduce(Reduction::Min, x, axes, keep), x.dtype());
}

Tensor argmax(const Tensor& x, int axis) {
  return ops::reduce(Reduction::ArgMax, x, {axis}, false);
}

Tensor softmax(const Tensor& x, int axis) {
  const Tensor weights = exp(ops::shifted(x, axis));
  return ops::convert(weights / sum(weights, {axis}, true), x.dtype());
}

Tensor log_softmax(const Tensor& x, int axis) {
  const Tensor z = ops::shifted(x, axis);
  return ops::convert(z - log(sum(exp(z), {axis}, true)), x.dtype());
}

}  // namespace weft
