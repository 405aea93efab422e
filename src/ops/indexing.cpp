#include "ops/indexing.h"

#include <algorithm>

#include "ops/common.h"
#include "ops/lines.h"
#include "ops/scan.h"
#include "ops/sort.h"
#include "ops/stray_ids.h"

namespace weft {
namespace ops {
namespace {

/// Reverses lines. As a plain `Gather`, its gradient would be a scatter.
struct Flip final : graph::Op {
  [[nodiscard]] std::string describe() const override { return "flip"; }
  [[nodiscard]] Types infer(const Types& inputs) const override { return inputs; }
  [[nodiscard]] Tensors gradient(const Tensors& /*inputs*/, const Tensors& /*outputs*/,
                                 const Tensors& cotangents) const override {
    return {graph::make<Flip>(cotangents)};
  }
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override {
    const std::int64_t length = inputs[0].size(1);
    const Tensor ids = indices({1, length, 1}, 1, DType::I32, inputs[0].device());
    return {gather_lines(inputs[0], length - 1 - ids)};
  }
};

bool fit_lines(const Type& ids, const Shape& lines) {
  const auto fits = [&](int axis) {
    return ids.shape[axis] == 1 || ids.shape[axis] == lines[axis];
  };
  return ids.dtype == DType::I32 && ids.shape.size() == 3 && lines.size() == 3 && fits(0) &&
         fits(2);
}

/// Compares every id with every place, within one reduction.
Tensor scatter_by_comparing(const Tensor& ids, const Tensor& updates, std::int64_t length) {
  const Tensor places = indices({1, length, 1, 1}, 1, DType::I32, ids.device());
  return sum(where(equal(unsqueeze(ids, 1), places), unsqueeze(updates, 1), 0), {2});
}

/// Sorts the updates by id, and sums them with a scan that starts anew wherever the id changes.
/// That is as parallel when all ids are equal as when none are.
Tensor scatter_by_sorting(const Tensor& ids, const Tensor& updates, std::int64_t length) {
  const Tensor order = graph::make<ArgSort>({ids}, ids.size(1), Order::Ascending);
  const Tensor sorted = gather_lines(ids, order);
  const Tensor continues = equal(sorted, pad(slice(sorted, 1, 0, -1), 1, 1, 0));
  const Tensor sums = graph::make<Scan>(
      {gather_lines(updates, order), broadcast_to(continues, updates.shape())}, Direction::Forward);
  return gather_lines(sums, graph::make<FindLast>({sorted}, length));
}

/// `integers` as ids into an axis of `extent`, with the negative ones counted from its end.
Tensor wrapped(const Tensor& integers, std::int64_t extent, std::string_view op) {
  const Tensor ids = as_ids(integers, extent, op);
  return where(ids < 0, ids + extent, ids);
}

/// `ids` as the lines of `shape`. What they share before the axis, or after it, is not repeated.
Tensor id_lines(const Tensor& ids, Shape shape, int axis) {
  const Tensor own = as_lines(ids, axis);
  if (own.size(0) == 1) std::fill_n(shape.begin(), axis, 1);
  if (own.size(2) == 1) std::fill(shape.begin() + axis + 1, shape.end(), 1);
  return as_lines(broadcast_to(ids, shape), axis);
}

/// How far each element of the matrices `x` lies above a diagonal.
Tensor above_diagonal(const Tensor& x, std::int64_t diagonal, std::string_view op) {
  require_inputs(x.rank() >= 2, op, "matrices [..., M, N]", {graph::type_of(x)});
  const Shape matrix{x.size(-2), x.size(-1)};
  return indices(matrix, 1, DType::I32, x.device()) - indices(matrix, 0, DType::I32, x.device()) -
         std::clamp(diagonal, -matrix[0], matrix[1]);
}

}  // namespace

std::string Gather::describe() const { return "gather"; }

Types Gather::infer(const Types& inputs) const {
  require_inputs(fit_lines(inputs[1], inputs[0].shape), "gather", "lines and their ids", inputs);
  return {{with_extent(inputs[0].shape, 1, inputs[1].shape[1]), inputs[0].dtype}};
}

Tensors Gather::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                         const Tensors& cotangents) const {
  return {scatter_lines(inputs[1], cotangents[0], inputs[0].size(1)), Tensor()};
}

std::string ScatterAdd::describe() const { return concat("scatter_add(", length, ")"); }

Types ScatterAdd::infer(const Types& inputs) const {
  const Type& updates = inputs[1];
  require_inputs(fit_lines(inputs[0], updates.shape) && inputs[0].shape[1] == updates.shape[1] &&
                     updates.dtype != DType::Bool,
                 "scatter_add", "ids and their lines of numbers", inputs);
  return {{with_extent(updates.shape, 1, length), widened(updates.dtype)}};
}

Tensors ScatterAdd::gradient(const Tensors& inputs, const Tensors& /*outputs*/,
                             const Tensors& cotangents) const {
  return {Tensor(), gather_lines(cotangents[0], inputs[0])};
}

Tensors ScatterAdd::composite(const Tensors& inputs) const {
  constexpr std::int64_t kFew = 8;
  constexpr std::int64_t kMostComparisons = std::int64_t{1} << 31U;
  const Tensor& updates = inputs[1];
  const bool compares =
      std::min(updates.size(1), length) <= kFew && updates.count() <= kMostComparisons / length;
  return {(compares ? scatter_by_comparing : scatter_by_sorting)(inputs[0], updates, length)};
}

std::string FindLast::describe() const { return concat("find_last(", length, ")"); }

Types FindLast::infer(const Types& inputs) const {
  return {{with_extent(inputs[0].shape, 1, length), DType::I32}};
}

Tensor gather_lines(const Tensor& lines, const Tensor& ids) {
  return graph::make<Gather>({lines, ids});
}

Tensor scatter_lines(const Tensor& ids, const Tensor& updates, std::int64_t length) {
  if (length > 0) return graph::make<ScatterAdd>({ids, updates}, length);
  return zeros(with_extent(updates.shape(), 1, 0), widened(updates.dtype()), updates.device());
}

}  // namespace ops

Tensor flip(const Tensor& x, const Axes& axes) {
  const std::vector<bool> chosen = ops::chosen_axes(x, axes);
  Tensor flipped = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!chosen[axis] || x.size(axis) <= 1) continue;
    flipped = reshape(graph::make<ops::Flip>({ops::as_lines(flipped, axis)}), x.shape());
  }
  return flipped;
}

Tensor Tensor::operator[](const Tensor& indices) const {
  return ops::without_stray_ids(take(*this, 0, indices), indices, size(0), "a tensor",
                                ops::NegativeIds::CountFromTheEnd);
}

Tensor take(const Tensor& x, int axis, const Tensor& indices) {
  const Tensor ids = reshape(ops::wrapped(indices, x.size(axis), "take"), {1, indices.count(), 1});
  Shape shape = x.shape();
  const auto place = shape.erase(shape.begin() + ops::axis_of(x, axis));
  shape.insert(place, indices.shape().begin(), indices.shape().end());
  return reshape(ops::gather_lines(ops::as_lines(x, axis), ids), shape);
}

Tensor gather(const Tensor& x, int axis, const Tensor& indices) {
  ops::require_inputs(indices.rank() == x.rank(), "gather", "a tensor and indices of one rank",
                      graph::types_of({x, indices}));
  const int along = ops::axis_of(x, axis);
  const Shape shape =
      ops::broadcast_shape(ops::with_extent(x.shape(), along, 1), indices.shape(), "gather");
  const Tensor source = broadcast_to(x, ops::with_extent(shape, along, x.size(axis)));
  const Tensor ids = ops::id_lines(ops::wrapped(indices, x.size(axis), "gather"), shape, along);
  return reshape(ops::gather_lines(ops::as_lines(source, along), ids), shape);
}

Tensor scatter_add(const Tensor& x, int axis, const Tensor& indices, const Tensor& updates) {
  const int along = ops::axis_of(x, axis);
  const ops::Types types = graph::types_of({x, indices, updates});
  ops::require_inputs(
      x.dtype() != DType::Bool && (is_floating(x.dtype()) || !is_floating(updates.dtype())),
      "scatter_add", "numbers, and updates that are floats only if those are", types);
  const Shape given = ops::broadcast_shape(indices.shape(), updates.shape(), "scatter_add");
  bool fit = indices.rank() == x.rank() && updates.rank() <= x.rank();
  for (int i = 0; fit && i < x.rank(); ++i)
    fit = i == along || given[i] == 1 || given[i] == x.size(i);
  ops::require_inputs(fit, "scatter_add",
                      "a tensor, indices of its rank, and updates that broadcast to its other axes",
                      types);

  const Shape shape = ops::with_extent(x.shape(), along, given[along]);
  const Tensor ids =
      ops::id_lines(ops::wrapped(indices, x.size(axis), "scatter_add"), shape, along);
  const Tensor terms = broadcast_to(cast(updates, ops::widened(x.dtype())), shape);
  const Tensor sums = ops::scatter_lines(ids, ops::as_lines(terms, along), x.size(axis));
  return ops::convert(x + reshape(sums, x.shape()), x.dtype());
}

Tensor one_hot(const Tensor& ids, std::int64_t classes, DType dtype) {
  require(classes >= 0, "one_hot cannot make ", classes, " classes; their number is at least 0.");
  const Tensor column = unsqueeze(ops::as_ids(ids, classes, "one_hot"), -1);
  return cast(equal(column, arange(classes, DType::I32, ids.device())), dtype);
}

Tensor tril(const Tensor& x, std::int64_t diagonal) {
  return where(ops::above_diagonal(x, diagonal, "tril") <= 0, x, 0);
}

Tensor triu(const Tensor& x, std::int64_t diagonal) {
  return where(ops::above_diagonal(x, diagonal, "triu") >= 0, x, 0);
}

}  // namespace weft
