// The shape ops that are functions of the views.

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "ops/common.h"

namespace weft {
namespace {

Tensor run_of(const Tensor& x, int axis, std::int64_t begin, std::int64_t count) {
  return split(x, axis, {begin, count, x.size(axis) - begin - count})[1];
}

/// `count` indices from `first` on, `step` apart. They are one column of a window of `count` rows
/// of `step`, so they are a view wherever such a window fits the axis.
Tensor strided(const Tensor& x, int axis, std::int64_t first, std::int64_t count,
               std::int64_t step) {
  if (step == 1 || count <= 1) return run_of(x, axis, first, count);
  const std::int64_t window = count * step;
  if (window > x.size(axis)) {
    const Tensor last = run_of(x, axis, first + (count - 1) * step, 1);
    return concatenate({strided(x, axis, first, count - 1, step), last}, axis);
  }
  const std::int64_t begin = std::min(first, x.size(axis) - window);
  Shape rows = x.shape();
  rows[axis] = step;
  rows.insert(rows.begin() + axis, count);
  return select(reshape(run_of(x, axis, begin, window), rows), axis + 1, first - begin);
}

std::string bound_text(std::optional<std::int64_t> bound) { return bound ? concat(*bound) : ""; }

}  // namespace

Tensor squeeze(const Tensor& x, int axis) {
  require(x.size(axis) == 1, "squeeze cannot drop axis ", axis, " of ", x.shape(),
          "; its extent must be 1.");
  Shape shape = x.shape();
  shape.erase(shape.begin() + ops::axis_of(x, axis));
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x) {
  Shape shape = x.shape();
  std::erase(shape, 1);
  return reshape(x, shape);
}

Tensor unsqueeze(const Tensor& x, int axis) {
  const int rank = x.rank() + 1;
  require(axis >= -rank && axis < rank, "A new axis of ", x.shape(), " cannot be axis ", axis,
          "; choose one from ", -rank, " to ", rank - 1, ".");
  Shape shape = x.shape();
  shape.insert(shape.begin() + (axis < 0 ? axis + rank : axis), 1);
  return reshape(x, shape);
}

Tensor flatten(const Tensor& x, int first, int last) {
  if (x.rank() == 0) return flatten(reshape(x, {1}), first, last);
  Shape shape = x.shape();
  const auto begin = shape.begin() + ops::axis_of(x, first);
  const auto end = shape.begin() + ops::axis_of(x, last) + 1;
  require(begin < end, "flatten cannot join the axes from ", first, " to ", last, " of ", shape,
          "; the first must not follow the last.");
  *begin = element_count({begin, end});
  shape.erase(begin + 1, end);
  return reshape(x, shape);
}

Tensor slice(const Tensor& x, int axis, std::optional<std::int64_t> begin,
             std::optional<std::int64_t> end, std::int64_t step) {
  const std::int64_t extent = x.size(axis);
  const auto check = [&](bool holds, std::string_view remedy) {
    if (holds) return;
    fail(ErrorKind::InvalidArgument, "slice cannot take ", bound_text(begin), ":", bound_text(end),
         step == 1 ? "" : concat(":", step), " from axis ", axis, " of ", x.shape(), "; ", remedy);
  };
  const auto place = [&](std::optional<std::int64_t> bound, std::int64_t otherwise) {
    if (!bound) return otherwise;
    check(*bound >= -extent && *bound <= extent, "the bounds must lie within the axis.");
    // Going backwards, the end of the axis means its last index.
    return std::min(*bound < 0 ? *bound + extent : *bound, step > 0 ? extent : extent - 1);
  };
  check(step != 0, "the step must not be 0.");
  const std::int64_t from = place(begin, step > 0 ? 0 : extent - 1);
  const std::int64_t to = place(end, step > 0 ? extent : -1);
  check(step > 0 ? from <= to : from >= to, "the step must lead from the first bound to the last.");

  const std::int64_t stride = std::abs(std::clamp(step, -extent - 1, extent + 1));
  const std::int64_t count = ceil_div(std::abs(to - from), stride);
  const int along = ops::axis_of(x, axis);
  if (step > 0) return strided(x, along, from, count, stride);
  return flip(strided(x, along, count == 0 ? 0 : from - (count - 1) * stride, count, stride), axis);
}

Tensor select(const Tensor& x, int axis, std::int64_t index) {
  const std::int64_t extent = x.size(axis);
  require(index >= -extent && index < extent, "select cannot take index ", index, " from axis ",
          axis, " of ", x.shape(), "; it must lie within the axis.");
  return squeeze(run_of(x, axis, index < 0 ? index + extent : index, 1), axis);
}

Tensor stack(const Tensors& parts, int axis) {
  require(!parts.empty(), "stack needs at least one part.");
  Tensors layers;
  for (const Tensor& part : parts) {
    require(graph::type_of(part) == graph::type_of(parts[0]), "stack cannot join ",
            graph::type_of(parts[0]), " and ", graph::type_of(part),
            "; their types and shapes must be equal.");
    layers.push_back(unsqueeze(part, axis));
  }
  return concatenate(layers, axis);
}

Tensor pad(const Tensor& x, int axis, std::int64_t before, std::int64_t after, double value) {
  require(before >= 0 && after >= 0, "pad cannot add ", before, " and ", after,
          " elements; use slice to shorten an axis.");
  const auto border = [&](std::int64_t extent) {
    Shape shape = x.shape();
    shape[ops::axis_of(x, axis)] = extent;
    return full(shape, value, x.dtype(), x.device());
  };
  return concatenate({border(before), x, border(after)}, axis);
}

}  // namespace weft
