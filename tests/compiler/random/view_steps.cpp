#include <weft/ops.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/fail.h"
#include "compiler/random/builder.h"

namespace weft::test {
namespace {

constexpr int kMostRank = 5;

/// A node whose elements are those of its inputs, or zero.
int add_view(GraphBuilder& g, const std::string& text, const std::vector<int>& inputs,
             const Shape& shape, const RandomNode::Op& op, const GraphBuilder::Element& element) {
  double bound = 0;
  for (const int x : inputs) {
    if (is_floating(g.dtype(x))) bound = std::max(bound, g.bound(x));
  }
  return g.add({text, inputs, shape, g.dtype(inputs[0]), bound, op}, element);
}

/// Deals the prime factors of the count out to new axes.
int reshape_step(GraphBuilder& g, int x) {
  std::int64_t count = element_count(g.shape(x));
  Shape shape(1 + g.below(4), 1);
  if (count == 0) shape[g.below(std::ssize(shape))] = 0;
  for (std::int64_t factor = 2; count > 1; ++factor) {
    for (; count % factor == 0; count /= factor) shape[g.below(std::ssize(shape))] *= factor;
  }
  return reshaped(g, x, shape);
}

int permute_step(GraphBuilder& g, int x) {
  std::vector<int> axes(g.rank(x));
  std::iota(axes.begin(), axes.end(), 0);
  for (int i = 1; i < g.rank(x); ++i) std::swap(axes[i], axes[g.below(i + 1)]);
  return permuted(g, x, axes);
}

int broadcast_step(GraphBuilder& g, int x) {
  if (g.rank(x) >= kMostRank) return x;
  Shape narrow = g.shape(x);
  narrow.insert(narrow.begin() + g.below(g.rank(x) + 1), 1);
  Shape wide = narrow;
  for (std::int64_t& extent : wide) {
    if (extent == 1) extent = g.extent();
  }
  return element_count(wide) > kMostElements ? x : stretched(g, reshaped(g, x, narrow), wide);
}

int slice_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0) return x;
  const int axis = g.below(g.rank(x));
  const std::int64_t extent = g.shape(x)[axis];
  if (extent == 0 || g.one_in(20)) return sliced(g, x, axis, g.below(extent + 1), 0);
  const std::int64_t step = g.one_of({1, 1, 1, 2, 3, -1, -2});
  const std::int64_t skipped = g.below((extent + 1) / 2);
  const std::int64_t most = (extent - skipped - 1) / std::abs(step) + 1;
  const std::int64_t count = most - g.below((most + 1) / 2);
  return sliced(g, x, axis, step > 0 ? skipped : extent - 1 - skipped, count, step);
}

int joined(GraphBuilder& g, const std::vector<int>& parts, int axis) {
  Shape shape = moved(g.shape(parts[0]), axis, 0);
  for (const int part : parts) shape[axis] += g.shape(part)[axis];
  return add_view(
      g, concat("concatenate on ", axis), parts, shape,
      [=](const Tensors& x) { return concatenate(x, axis); },
      [=](const Arrays& x, Index i) {
        std::size_t part = 0;
        for (; i[axis] >= x[part].shape[axis]; ++part) i[axis] -= x[part].shape[axis];
        return x[part][i];
      });
}

int concatenate_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0 || element_count(g.shape(x)) > kMostElements / 3) return x;
  const int axis = g.below(g.rank(x));
  std::vector<int> parts(2 + g.below(2), x);
  for (int& part : parts) {
    if (g.dtype(x) != DType::F32 || g.one_in(2)) continue;
    const Shape other = moved(g.shape(x), axis, g.extent());
    part = g.operand(element_count(other) > kMostElements / 3 ? g.shape(x) : other);
  }
  return joined(g, parts, axis);
}

/// Cuts `x` in two and swaps the parts, which no kernel can do in place.
int rotate_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0) return x;
  const int axis = g.below(g.rank(x));
  const std::int64_t cut = g.below(g.shape(x)[axis] + 1);
  const Shape sizes{cut, g.shape(x)[axis] - cut};
  std::vector<int> parts;
  for (const int part : {1, 0}) {
    parts.push_back(add_view(
        g, concat("part ", part, " on ", axis), {x}, moved(g.shape(x), axis, sizes[part]),
        [=](const Tensors& t) { return split(t[0], axis, sizes)[part]; },
        [=](const Arrays& a, const Index& i) {
          return a[0][moved(i, axis, i[axis] + part * cut)];
        }));
  }
  return joined(g, parts, axis);
}

int pad_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0) return x;
  const int axis = g.below(g.rank(x));
  const std::int64_t extent = g.shape(x)[axis];
  const int before = g.below(4);
  const int after = g.below(4);
  const Shape shape = moved(g.shape(x), axis, before + extent + after);
  if (element_count(shape) > kMostElements) return x;
  return add_view(
      g, concat("pad by ", before, " on ", axis), {x}, shape,
      [=](const Tensors& t) { return pad(t[0], axis, before, after); },
      [=](const Arrays& a, Index i) {
        i[axis] -= before;
        return i[axis] >= 0 && i[axis] < extent ? a[0][i] : Real{};
      });
}

/// `take` or `gather`, with indices that repeat, count from the end, and lie beyond the axis.
int index_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0) return x;
  const int axis = g.below(g.rank(x));
  const auto extent = static_cast<int>(g.shape(x)[axis]);
  const Shape shape = moved(g.shape(x), axis, g.extent());
  if (element_count(shape) > kMostElements) return x;
  const bool takes = g.one_in(2);
  const int ids = g.multiples(takes ? Shape{shape[axis]} : shape, 1, -extent, extent, DType::I32);
  return add_view(
      g, concat(takes ? "take" : "gather", " on ", axis), {x, ids}, shape,
      [=](const Tensors& t) { return takes ? take(t[0], axis, t[1]) : gather(t[0], axis, t[1]); },
      [=](const Arrays& a, const Index& i) {
        const auto id = static_cast<std::int64_t>(a[1][takes ? Index{i[axis]} : i].value);
        return id < extent ? a[0][moved(i, axis, id < 0 ? id + extent : id)] : Real{};
      });
}

int triangle_step(GraphBuilder& g, int x) {
  if (g.rank(x) < 2) return x;
  const int diagonal = g.below(3) - 1;
  return add_view(
      g, concat("tril ", diagonal), {x}, g.shape(x),
      [=](const Tensors& t) { return tril(t[0], diagonal); },
      [=](const Arrays& a, const Index& i) {
        return i.back() - i[i.size() - 2] <= diagonal ? a[0][i] : Real{};
      });
}

/// Doubles an axis, element by element or as a whole.
int repeat_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0 || element_count(g.shape(x)) > kMostElements / 2) return x;
  const int axis = g.below(g.rank(x));
  const std::int64_t extent = g.shape(x)[axis];
  const bool tiles = g.one_in(2);
  const Shape counts = moved(Shape(g.rank(x), 1), axis, 2);
  return add_view(
      g, concat(tiles ? "tile on " : "repeat on ", axis), {x}, moved(g.shape(x), axis, 2 * extent),
      [=](const Tensors& t) { return tiles ? tile(t[0], counts) : repeat(t[0], 2, axis); },
      [=](const Arrays& a, const Index& i) {
        return a[0][moved(i, axis, tiles ? i[axis] % extent : i[axis] / 2)];
      });
}

int slice_update_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0 || g.dtype(x) != DType::F32) return x;
  const int axis = g.below(g.rank(x));
  const std::int64_t extent = g.shape(x)[axis];
  const std::int64_t begin = g.below(extent + 1);
  const std::int64_t step = 1 + g.below(2);
  const int update = g.partner(moved(g.shape(x), axis, (extent - begin + step - 1) / step));
  return add_view(
      g, concat("slice_update from ", begin, " by ", step, " on ", axis), {x, update}, g.shape(x),
      [=](const Tensors& t) { return slice_update(t[0], t[1], axis, begin, {}, step); },
      [=](const Arrays& a, const Index& i) {
        const std::int64_t place = i[axis] - begin;
        return place >= 0 && place % step == 0 ? a[1][moved(i, axis, place / step)] : a[0][i];
      });
}

}  // namespace

std::span<const Step> view_steps() {
  static constexpr std::array<Step, 15> kSteps{
      repeat_step,  slice_update_step, reshape_step, reshape_step, permute_step,
      permute_step, broadcast_step,    slice_step,   slice_step,   concatenate_step,
      rotate_step,  concatenate_step,  pad_step,     index_step,   triangle_step};
  return kSteps;
}

int reshaped(GraphBuilder& g, int x, const Shape& shape) {
  return add_view(
      g, "reshape", {x}, shape, [=](const Tensors& t) { return reshape(t[0], shape); },
      [=](const Arrays& a, const Index& i) { return a[0].elements[offset_of(i, shape)]; });
}

int permuted(GraphBuilder& g, int x, const std::vector<int>& axes) {
  Shape shape;
  for (const int axis : axes) shape.push_back(g.shape(x)[axis]);
  return add_view(
      g, concat("permute ", Shape(axes.begin(), axes.end())), {x}, shape,
      [=](const Tensors& t) { return permute(t[0], axes); },
      [=](const Arrays& a, const Index& i) {
        Index from = i;
        for (std::size_t axis = 0; axis < axes.size(); ++axis) from[axes[axis]] = i[axis];
        return a[0][from];
      });
}

int stretched(GraphBuilder& g, int x, const Shape& shape) {
  return add_view(
      g, "broadcast", {x}, shape, [=](const Tensors& t) { return broadcast_to(t[0], shape); },
      [](const Arrays& a, const Index& i) { return a[0][i]; });
}

int sliced(GraphBuilder& g, int x, int axis, std::int64_t begin, std::int64_t count,
           std::int64_t step) {
  const std::int64_t stop = count == 0 ? begin : begin + (count - 1) * step + (step > 0 ? 1 : -1);
  const std::optional<std::int64_t> end = stop < 0 ? std::nullopt : std::optional(stop);
  return add_view(
      g, concat("slice from ", begin, " by ", step, " on ", axis), {x},
      moved(g.shape(x), axis, count),
      [=](const Tensors& t) { return slice(t[0], axis, begin, end, step); },
      [=](const Arrays& a, const Index& i) {
        return a[0][moved(i, axis, begin + i[axis] * step)];
      });
}

}  // namespace weft::test
