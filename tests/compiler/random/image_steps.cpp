#include <weft/convolution.h>
#include <weft/ops.h>

#include <array>
#include <cmath>

#include "base/fail.h"
#include "compiler/random/builder.h"

namespace weft::test {
namespace {

/// Keeps the reference quick.
constexpr std::int64_t kMostProducts = 40'000;
/// So large that a norm's slope stays below 2 where a channel is constant.
constexpr float kEpsilon = 0.25F;

/// `x` with axes joined or added until it has four.
int as_image(GraphBuilder& g, int x) {
  Shape shape = g.shape(x);
  if (shape.size() == 4) return x;
  for (; shape.size() > 4; shape.erase(shape.begin())) shape[1] *= shape[0];
  while (shape.size() < 4)
    shape.insert(shape.begin() + g.below(2) * std::min<std::int64_t>(std::ssize(shape), 2), 1);
  return reshaped(g, x, shape);
}

/// Windows of one size and placing along both axes.
struct Windows {
  explicit Windows(GraphBuilder& g)
      : size(1 + g.below(3)),
        stride(1 + g.below(3)),
        dilation(g.one_in(4) ? 2 : 1),
        padding(g.below((size / 2) + 1)) {}

  [[nodiscard]] std::int64_t span() const { return ((size - 1) * dilation) + 1; }
  [[nodiscard]] std::int64_t count(std::int64_t extent) const {
    return std::max<std::int64_t>(extent + (2 * padding) - span() + stride, 0) / stride;
  }
  [[nodiscard]] std::int64_t place(std::int64_t window, std::int64_t tap) const {
    return (window * stride) + (tap * dilation) - padding;
  }

  /// What a tap, counted row by row, sees in channel `c` for the result's index `i`. None is
  /// padding.
  [[nodiscard]] std::optional<Real> seen(const Array& x, const Index& i, std::int64_t c,
                                         std::int64_t tap) const {
    const std::int64_t down = place(i[2], tap / size);
    const std::int64_t across = place(i[3], tap % size);
    if (down < 0 || down >= x.shape[2] || across < 0 || across >= x.shape[3]) return std::nullopt;
    return x[{i[0], c, down, across}];
  }

  [[nodiscard]] std::string text(const char* name) const {
    return concat(name, ' ', Shape{size, stride, dilation, padding});
  }

  std::int64_t size, stride, dilation, padding;
};

/// One group, or one for each channel, or two.
std::int64_t groups_of(GraphBuilder& g, std::int64_t channels) {
  if (channels == 0 || !g.one_in(3)) return 1;
  return channels % 2 == 0 && g.one_in(2) ? 2 : channels;
}

bool is_affordable(const Shape& shape, std::int64_t depth) {
  const std::int64_t count = element_count(shape);
  return count > 0 && depth > 0 && count <= kMostElements && count * depth <= kMostProducts;
}

int convolution_step(GraphBuilder& g, int given) {
  const int x = as_image(g, given);
  const Shape in = g.shape(x);
  const Windows w(g);
  const std::int64_t groups = groups_of(g, in[1]);
  const std::int64_t outs = g.one_of({1, 2, 4, 5});
  const std::int64_t channels = in[1] / groups;
  const std::int64_t taps = w.size * w.size;
  const Shape shape{in[0], groups * outs, w.count(in[2]), w.count(in[3])};
  if (element_count(in) == 0 || !is_affordable(shape, channels * taps) ||
      shape[1] * channels * taps > kMostElements / 4)
    return x;
  const int weight = g.operand({shape[1], channels, w.size, w.size});
  const ConvOptions options{w.stride, w.padding, w.dilation, groups};
  return g.add({w.text("conv2d"),
                {x, weight},
                shape,
                DType::F32,
                g.bound(x) * g.bound(weight) * static_cast<double>(channels * taps),
                [=](const Tensors& t) { return conv2d(t[0], t[1], options); }},
               [=](const Arrays& a, const Index& i) {
                 return sum_of(channels * taps, [&](std::int64_t k) {
                   const std::int64_t c = (i[1] / outs * channels) + (k / taps);
                   return w.seen(a[0], i, c, k % taps).value_or(Real{}) *
                          a[1].elements[(i[1] * channels * taps) + k];
                 });
               });
}

int transposed_step(GraphBuilder& g, int given) {
  const int x = as_image(g, given);
  const Shape in = g.shape(x);
  const Windows w(g);
  const std::int64_t extra = g.below(w.stride);
  const auto extent = [&](int axis) {
    return std::max<std::int64_t>(((in[axis] - 1) * w.stride) + w.span() - (2 * w.padding) + extra,
                                  0);
  };
  const Shape shape{in[0], g.one_of({1, 3, 4}), extent(2), extent(3)};
  const std::int64_t depth = in[1] * w.size * w.size;
  if (element_count(in) == 0 || !is_affordable(shape, depth) ||
      shape[1] * depth > kMostElements / 4)
    return x;
  const int weight = g.operand({in[1], shape[1], w.size, w.size});
  const auto definition = [=](const Arrays& a) {
    Array y{shape, std::vector<Real>(element_count(shape))};
    for_each_index(in, [&](const Index& i) {
      for_each_index({shape[1], w.size, w.size}, [&](const Index& k) {
        const Index to{i[0], k[0], w.place(i[2], k[1]), w.place(i[3], k[2])};
        if (to[2] < 0 || to[2] >= shape[2] || to[3] < 0 || to[3] >= shape[3]) return;
        Real& total = y.elements[offset_of(to, shape)];
        total = total + a[0][i] * a[1][{i[1], k[0], k[1], k[2]}];
      });
    });
    return y;
  };
  const ConvOptions options{w.stride, w.padding, w.dilation, 1, extra};
  return g.add({w.text("conv_transpose2d"),
                {x, weight},
                shape,
                DType::F32,
                g.bound(x) * g.bound(weight) * static_cast<double>(depth),
                [=](const Tensors& t) { return conv_transpose2d(t[0], t[1], options); },
                definition});
}

/// For a maximum, x / 128 is put on a pattern whose steps of 1/8 differ within any window. So there
/// is no tie.
int pooling_step(GraphBuilder& g, int given) {
  int x = as_image(g, given);
  const Shape in = g.shape(x);
  Windows w(g);
  w.dilation = 1;
  const Shape shape{in[0], in[1], w.count(in[2]), w.count(in[3])};
  const std::int64_t taps = w.size * w.size;
  if (element_count(in) == 0 || !is_affordable(shape, taps)) return x;
  const PoolOptions options{.stride = w.stride, .padding = w.padding};
  if (g.one_in(2)) {
    return g.add({w.text("avg_pool2d"),
                  {x},
                  shape,
                  DType::F32,
                  g.bound(x),
                  [=](const Tensors& t) { return avg_pool2d(t[0], w.size, options); }},
                 [=](const Arrays& a, const Index& i) {
                   return sum_of(taps,
                                 [&](std::int64_t tap) {
                                   return w.seen(a[0], i, i[1], tap).value_or(Real{});
                                 }) /
                          Real{static_cast<double>(taps)};
                 });
  }
  std::vector<double> pattern;
  for_each_index(in, [&](const Index& i) {
    pattern.push_back(static_cast<double>(((i[2] % 3 * 3) + (i[3] % 3) + i[1]) * 4 % 9) / 8);
  });
  const int steps = g.constant(in, pattern);
  x = added(g, scaled(g, x, 1.0 / 128), steps);
  return g.add({w.text("max_pool2d"),
                {x},
                shape,
                DType::F32,
                g.bound(x),
                [=](const Tensors& t) { return max_pool2d(t[0], w.size, options); }},
               [=](const Arrays& a, const Index& i) {
                 Real best{-HUGE_VAL};
                 for (std::int64_t tap = 0; tap < taps; ++tap) {
                   const Real value = w.seen(a[0], i, i[1], tap).value_or(best);
                   if (value.value > best.value) best = value;
                 }
                 return best;
               });
}

int upsample_step(GraphBuilder& g, int given) {
  const int x = as_image(g, given);
  const Shape in = g.shape(x);
  const Shape shape{in[0], in[1], in[2], in[3] * 2};
  if (!is_affordable(shape, 1)) return x;
  return g.add({"upsample",
                {x},
                shape,
                DType::F32,
                g.bound(x),
                [](const Tensors& t) { return upsample(t[0], {1, 2}); }},
               [](const Arrays& a, const Index& i) { return a[0][moved(i, 3, i[3] / 2)]; });
}

/// A batch norm pools each channel over the batch, and a group norm each group of one example.
int norm_step(GraphBuilder& g, int given) {
  const int x = as_image(g, given);
  const Shape shape = g.shape(x);
  if (element_count(shape) <= shape[1]) return x;
  const bool by_batch = g.one_in(2);
  const std::int64_t groups = groups_of(g, shape[1]);
  const int gain = scaled(g, g.operand({shape[1]}), 0.125);
  const auto op = [=](const Tensors& t) {
    return by_batch ? batch_norm(t[0], t[1], t[1], {.epsilon = kEpsilon})
                    : group_norm(t[0], groups, t[1], t[1], kEpsilon);
  };
  const auto definition = [=](const Arrays& a) {
    const auto pool_of = [&](const Index& i) {
      return by_batch ? i[1] : (i[0] * groups) + (i[1] * groups / shape[1]);
    };
    const std::int64_t pools = by_batch ? shape[1] : shape[0] * groups;
    const Real count{static_cast<double>(element_count(shape)) / static_cast<double>(pools)};
    std::vector<Real> means(pools);
    std::vector<Real> spreads(pools, Real{kEpsilon});
    for_each_index(
        shape, [&](const Index& i) { means[pool_of(i)] = means[pool_of(i)] + a[0][i] / count; });
    const auto centered = [&](const Index& i) { return a[0][i] - means[pool_of(i)]; };
    for_each_index(shape, [&](const Index& i) {
      spreads[pool_of(i)] = spreads[pool_of(i)] + centered(i) * centered(i) / count;
    });
    return Array::tabulate(shape, [&](const Index& i) {
      return (centered(i) / sqrt(spreads[pool_of(i)]) + Real{1}) * a[1].elements[i[1]];
    });
  };
  return g.add({by_batch ? "batch_norm" : "group_norm",
                {x, gain},
                shape,
                DType::F32,
                ((2 * g.bound(x) / std::sqrt(kEpsilon)) + 1) * g.bound(gain),
                op,
                definition});
}

}  // namespace

std::span<const Step> image_steps() {
  static constexpr std::array<Step, 8> kSteps{convolution_step, convolution_step, convolution_step,
                                              transposed_step,  pooling_step,     pooling_step,
                                              upsample_step,    norm_step};
  return kSteps;
}

}  // namespace weft::test
