#include <weft/ops.h>

#include <array>
#include <cmath>

#include "base/fail.h"
#include "compiler/random/builder.h"

namespace weft::test {
namespace {

/// Keeps the reference quick.
constexpr std::int64_t kMostProducts = 60'000;
/// So large that a norm's slope stays below 2 where a row is constant.
constexpr float kEpsilon = 0.25F;

using Line = std::vector<Real>;

Real total(const Line& line, const std::function<Real(const Real&)>& term) {
  return sum_of(std::ssize(line), [&](std::int64_t i) { return term(line[i]); });
}

Line softmax_of(Line line) {
  for (Real& x : line) x = exp(x);
  const Real sum = total(line, std::identity());
  for (Real& x : line) x = x / sum;
  return line;
}

/// `x` with each of its lines along `axis` replaced by another as long.
Array map_lines(Array x, int axis, const std::function<Line(Line)>& change) {
  for_each_index(moved(x.shape, axis, 1), [&](const Index& start) {
    std::vector<std::int64_t> offsets;
    Line line;
    for (std::int64_t i = 0; i < x.shape[axis]; ++i) {
      line.push_back(x.elements[offsets.emplace_back(offset_of(moved(start, axis, i), x.shape))]);
    }
    line = change(line);
    for (std::size_t i = 0; i < line.size(); ++i) x.elements[offsets[i]] = line[i];
  });
  return x;
}

/// Some of a shape's axes, at least one, and what is left of it without them.
struct Reduction {
  Reduction(GraphBuilder& g, const Shape& shape) : kept(shape), keeps(g.one_in(2)) {
    const int sure = g.below(std::ssize(shape));
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const bool is_reduced = axis == sure || g.one_in(3);
      if (is_reduced) axes.push_back(axis);
      if (is_reduced) terms *= std::exchange(kept[axis], 1);
      if (keeps || !is_reduced) result.push_back(kept[axis]);
    }
  }

  [[nodiscard]] Array fold(const Array& x, const std::function<Real(Real, Real)>& join) const {
    Array y{result, Line(element_count(result))};
    for_each_index(x.shape, [&](const Index& i) {
      Real& so_far = y.elements[offset_of(i, kept)];
      so_far = join(so_far, x[i]);
    });
    return y;
  }

  [[nodiscard]] std::string text(const char* name) const {
    return concat(name, " over ", Shape(axes.begin(), axes.end()));
  }

  Shape kept;
  bool keeps;
  std::vector<int> axes;
  Shape result;
  std::int64_t terms = 1;
};

int sum_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0) return x;
  const Reduction r(g, g.shape(x));
  if (element_count(r.result) > kMostElements) return x;
  const bool averages = r.terms > 0 && g.one_in(3);
  const auto terms = static_cast<double>(r.terms);
  const Real weight{averages ? 1 / terms : 1};
  const auto op = [=](const Tensors& t) {
    return averages ? mean(t[0], r.axes, r.keeps) : sum(t[0], r.axes, r.keeps);
  };
  const auto definition = [=](const Arrays& a) {
    return r.fold(a[0], [&](Real so_far, Real next) { return so_far + next * weight; });
  };
  return g.add({r.text(averages ? "mean" : "sum"),
                {x},
                r.result,
                DType::F32,
                g.bound(x) * terms * weight.value,
                op,
                definition});
}

/// x / 8 lies within ±1/4, and one element of each group is raised by 1. So there is no tie.
int max_step(GraphBuilder& g, int x) {
  const Shape shape = g.shape(x);
  if (shape.empty() || element_count(shape) == 0) return x;
  const Reduction r(g, shape);
  std::vector<double> peaks(element_count(shape));
  for_each_index(r.kept, [&](Index i) {
    for (const int axis : r.axes) i[axis] = g.below(shape[axis]);
    peaks[offset_of(i, shape)] = 1;
  });
  const int raise = g.constant(shape, peaks);
  const int y = added(g, scaled(g, x, 0.125), raise);
  const auto definition = [=](const Arrays& a) {
    return r.fold(a[0], [](Real best, Real next) { return next.value > best.value ? next : best; });
  };
  return g.add({r.text("max"),
                {y},
                r.result,
                DType::F32,
                g.bound(y),
                [=](const Tensors& t) { return max(t[0], r.axes, r.keeps); },
                definition});
}

int softmax_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0 || element_count(g.shape(x)) == 0) return x;
  const int axis = g.below(g.rank(x));
  return g.add({concat("softmax on ", axis),
                {x},
                g.shape(x),
                DType::F32,
                1,
                [=](const Tensors& t) { return softmax(t[0], axis); },
                [=](const Arrays& a) { return map_lines(a[0], axis, softmax_of); }});
}

int scan_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0) return x;
  const int axis = g.below(g.rank(x));
  const auto accumulate = [](Line line) {
    for (std::size_t i = 1; i < line.size(); ++i) line[i] = line[i - 1] + line[i];
    return line;
  };
  return g.add({concat("cumulative_sum on ", axis),
                {x},
                g.shape(x),
                DType::F32,
                g.bound(x) * static_cast<double>(g.shape(x)[axis]),
                [=](const Tensors& t) { return cumulative_sum(t[0], axis); },
                [=](const Arrays& a) { return map_lines(a[0], axis, accumulate); }});
}

/// [..., M, K] times [..., K, N], whose right operand is often transposed, or shared by the batch.
int product_step(GraphBuilder& g, int x) {
  if (g.rank(x) < 2) x = reshaped(g, x, {1, element_count(g.shape(x))});
  const int last = g.rank(x) - 1;
  const std::int64_t depth = g.shape(x)[last];
  const std::int64_t columns = g.extent();
  const Shape shape = moved(g.shape(x), last, columns);
  Shape right = g.one_in(2) ? Shape{depth, columns} : moved(shape, last - 1, depth);
  if (std::max(element_count(shape), element_count(right)) > kMostElements ||
      element_count(shape) * depth > kMostProducts) {
    return x;
  }
  const bool transposes = right.size() == 2 && g.one_in(2);
  const int w = transposes ? permuted(g, g.operand({columns, depth}), {1, 0}) : g.operand(right);
  const double bound = g.bound(x) * g.bound(w) * static_cast<double>(depth);
  const bool by_formula = g.one_in(4);
  return g.add({by_formula ? "einsum" : "matmul",
                {x, w},
                shape,
                DType::F32,
                bound,
                [=](const Tensors& t) {
                  return by_formula ? einsum("...ij,...jk->...ik", t) : matmul(t[0], t[1]);
                }},
               [=](const Arrays& a, const Index& i) {
                 const std::int64_t row = offset_of(moved(i, last, 0), a[0].shape);
                 const std::int64_t column = offset_of(moved(i, last - 1, 0), a[1].shape);
                 return sum_of(depth, [&](std::int64_t k) {
                   return a[0].elements[row + k] * a[1].elements[column + k * columns];
                 });
               });
}

/// The gain is small, so that the norm can feed a product directly, which may absorb it.
int norm_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0 || g.shape(x).back() == 0) return x;
  const int last = g.rank(x) - 1;
  const std::int64_t width = g.shape(x)[last];
  const bool centres = g.one_in(2);
  const int gain = scaled(g, g.operand({width}), 0.125);
  const int bias = scaled(g, g.operand({width}), 0.125);
  const auto op = [=](const Tensors& t) {
    return centres ? layer_norm(t[0], t[1], t[2], kEpsilon) : rms_norm(t[0], t[1], kEpsilon);
  };
  const auto definition = [=](const Arrays& a) {
    return map_lines(a[0], last, [&](Line line) {
      const Real count{static_cast<double>(width)};
      const Real mean = centres ? total(line, std::identity()) / count : Real{};
      for (Real& each : line) each = each - mean;
      const Real spread = total(line, [](const Real& each) { return each * each; }) / count;
      const Real deviation = sqrt(spread + Real{kEpsilon});
      for (std::int64_t i = 0; i < width; ++i) {
        line[i] = line[i] / deviation * a[1].elements[i] + (centres ? a[2].elements[i] : Real{});
      }
      return line;
    });
  };
  const double bound = 2 * g.bound(x) / std::sqrt(kEpsilon) * g.bound(gain) + g.bound(bias);
  const int y = g.add({centres ? "layer_norm" : "rms_norm",
                       {x, gain, bias},
                       g.shape(x),
                       DType::F32,
                       bound,
                       op,
                       definition});
  return g.one_in(2) ? product_step(g, y) : y;
}

/// Causal, for queries [B, T, H, D] and keys that are as many or more, with H heads or one.
int attention_step(GraphBuilder& g, int x) {
  const Shape shape = g.shape(x);
  if (shape.size() != 4 || element_count(shape) == 0 || shape[3] > 9) return x;
  const int earlier = g.below(3);
  const Shape keys{shape[0], shape[1] + earlier, g.one_in(2) ? 1 : shape[2], shape[3]};
  if (element_count(shape) * keys[1] > kMostProducts / 4) return x;
  const int k = g.operand(keys);
  const int v = g.operand(keys);
  const bool is_biased = g.one_in(2);
  const int bias = is_biased ? g.partner({shape[2], shape[1], keys[1]}) : v;
  const auto definition = [=](const Arrays& a) {
    const Real scale{1 / std::sqrt(static_cast<double>(shape[3]))};
    Array y{shape, {}};
    for_each_index(moved(shape, 3, 1), [&](const Index& i) {
      Line scores;
      for (std::int64_t s = 0; s <= i[1] + earlier; ++s) {
        scores.push_back(scale * sum_of(shape[3], [&](std::int64_t d) {
                           return a[0][moved(i, 3, d)] * a[1][{i[0], s, i[2], d}];
                         }));
        if (is_biased) scores.back() = scores.back() + a[3][{i[2], i[1], s}];
      }
      const Line weights = softmax_of(scores);
      for (std::int64_t d = 0; d < shape[3]; ++d) {
        y.elements.push_back(sum_of(std::ssize(weights), [&](std::int64_t s) {
          return weights[s] * a[2][{i[0], s, i[2], d}];
        }));
      }
    });
    return y;
  };
  return g.add({"attention",
                {x, k, v, bias},
                shape,
                DType::F32,
                g.bound(v),
                [=](const Tensors& t) {
                  return attention(t[0], t[1], t[2], {.mask = is_biased ? t[3] : Tensor()});
                },
                definition});
}

int prod_step(GraphBuilder& g, int x) {
  if (g.rank(x) == 0) return x;
  const int axis = g.below(g.rank(x));
  const std::int64_t extent = g.shape(x)[axis];
  const Shape shape = moved(g.shape(x), axis, 1);
  if (extent > 5 || element_count(shape) > kMostElements) return x;
  return g.add({concat("prod on ", axis),
                {squashed(g, x)},
                shape,
                DType::F32,
                1,
                [=](const Tensors& t) { return prod(t[0], axis, true); }},
               [=](const Arrays& a, const Index& i) {
                 Real product{1};
                 for (std::int64_t k = 0; k < extent; ++k)
                   product = product * a[0][moved(i, axis, k)];
                 return product;
               });
}

}  // namespace

std::span<const Step> summing_steps() {
  static constexpr std::array<Step, 12> kSteps{
      prod_step, sum_step,     sum_step,     sum_step,     max_step,  softmax_step,
      scan_step, product_step, product_step, product_step, norm_step, attention_step};
  return kSteps;
}

}  // namespace weft::test
