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

/// The indices that a slice takes by Python's rules, in rising order.
struct Progression {
  Progression(std::int64_t extent, std::optional<std::int64_t> begin,
              std::optional<std::int64_t> end, std::int64_t step)
      : stride(std::abs(std::clamp(step, -extent - 1, extent + 1))) {
    require(step != 0, "The step of a slice must not be 0.");
    // Going backwards, a bound lies from just before the first index to the last.
    const std::int64_t lowest = step > 0 ? 0 : -1;
    const auto place = [&](std::optional<std::int64_t> bound, bool is_low) {
      if (!bound) return is_low ? lowest : lowest + extent;
      return std::clamp(*bound < 0 ? *bound + extent : *bound, lowest, lowest + extent);
    };
    const std::int64_t from = place(begin, step > 0);
    const std::int64_t to = place(end, step < 0);
    count = ceil_div(std::max<std::int64_t>(step > 0 ? to - from : from - to, 0), stride);
    if (count > 0) first = step > 0 ? from : from - ((count - 1) * stride);
  }

  std::int64_t stride;
  std::int64_t first = 0;
  std::int64_t count = 0;
};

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
  const Progression taken(x.size(axis), begin, end, step);
  const Tensor rising = strided(x, ops::axis_of(x, axis), taken.first, taken.count, taken.stride);
  return step > 0 ? rising : flip(rising, axis);
}

Tensor slice_update(const Tensor& x, const Operand& update, int axis,
                    std::optional<std::int64_t> begin, std::optional<std::int64_t> end,
                    std::int64_t step) {
  const Progression taken(x.size(axis), begin, end, step);
  const int along = ops::axis_of(x, axis);
  const Shape shape = ops::with_extent(x.shape(), along, taken.count);
  const Tensor given = update.tensor().defined() ? update.tensor()
                                                 : full({}, update.number(), x.dtype(), x.device());
  ops::require_inputs(ops::broadcast_shape(given.shape(), shape, "slice_update") == shape,
                      "slice_update", concat("an update that broadcasts to its slice ", shape),
                      {graph::type_of(given)});
  if (taken.count == 0) return x;
  Tensor fresh = broadcast_to(cast(given, x.dtype()), shape);
  if (step < 0) fresh = flip(fresh, axis);

  const std::int64_t span = ((taken.count - 1) * taken.stride) + 1;
  Tensors parts = split(x, along, {taken.first, span, x.size(axis) - taken.first - span});
  if (span > taken.count) {
    const Tensor place = ops::indices(parts[1].shape(), along, DType::I32, x.device());
    fresh = where(remainder(place, taken.stride) == 0,
                  slice(repeat(fresh, taken.stride, axis), axis, 0, span), parts[1]);
  }
  parts[1] = fresh;
  return concatenate(parts, along);
}

Tensor repeat(const Tensor& x, std::int64_t count, int axis) {
  require(count >= 0, "repeat cannot take each element ", count, " times.");
  const int along = ops::axis_of(x, axis);
  const Tensor apart = unsqueeze(x, along + 1);
  return flatten(broadcast_to(apart, ops::with_extent(apart.shape(), along + 1, count)), along,
                 along + 1);
}

Tensor tile(const Tensor& x, const std::vector<std::int64_t>& counts) {
  require(std::ranges::none_of(counts, [](std::int64_t count) { return count < 0; }),
          "tile cannot take the counts ", counts, "; each must be 0 or more.");
  Tensor tiled = x;
  while (tiled.rank() < std::ssize(counts)) tiled = unsqueeze(tiled, 0);
  int axis = tiled.rank() - static_cast<int>(counts.size());
  for (const std::int64_t count : counts) {
    const Tensor apart = unsqueeze(tiled, axis);
    tiled =
        flatten(broadcast_to(apart, ops::with_extent(apart.shape(), axis, count)), axis, axis + 1);
    ++axis;
  }
  return tiled;
}

Tensor Tensor::operator[](std::int64_t index) const { return select(*this, 0, index); }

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
