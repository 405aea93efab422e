// Pooling goes one axis at a time, from the last. Each step is elementwise work on views, which the
// compiler makes one kernel of. The first largest element of the first row that has one is then
// also the first of its window.

#include "ops/pooling.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ops/channels.h"
#include "ops/common.h"
#include "ops/indexing.h"
#include "ops/lines.h"
#include "ops/window.h"

namespace weft {
namespace ops {
namespace {

std::string name_of(Pooling pooling, int axes) {
  return concat(pooling == Pooling::Max ? "max" : "avg", "_pool", axes, 'd');
}

/// The largest or the mean of each window along one axis, where padding counts as zeros in a mean.
struct Pool final : graph::Op {
  Pool(Pooling pooling, int axis, const Window& window)
      : pooling(pooling), axis(axis), window(window) {}
  Pooling pooling;
  int axis;
  Window window;

  [[nodiscard]] std::string describe() const override {
    return concat(name_of(pooling, 1), '(', axis, ", ", window.describe(), ')');
  }

  [[nodiscard]] Types infer(const Types& inputs) const override {
    return {{with_extent(inputs[0].shape, axis, window.count), inputs[0].dtype}};
  }

  [[nodiscard]] Tensors composite(const Tensors& inputs) const override {
    const Tensors taps = taps_in(inputs[0]);
    Tensor total = widen(taps[0]);
    for (std::size_t i = 1; i < taps.size(); ++i) {
      total = pooling == Pooling::Max ? maximum(total, widen(taps[i])) : total + widen(taps[i]);
    }
    return {convert(pooling == Pooling::Max ? total : total / window.size, inputs[0].dtype())};
  }

  // Each position gathers from the windows that hold it, so that no two threads add to one place.
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override {
    const Tensor& x = inputs[0];
    const Phases phases(window, x.size(axis));
    const Tensors shares = taps_of(cotangents[0], axis, phases.rows);
    Tensors winners;
    if (pooling == Pooling::Max) winners = taps_of(winning_tap(x, outputs[0]), axis, phases.rows);

    Tensors totals(phases.count, zeros_like(widen(shares[0])));
    for (std::int64_t tap = 0; tap < window.size; ++tap) {
      const std::int64_t place = phases.count == 1 ? tap : (tap * window.dilation) + phases.shift;
      const std::int64_t row = phases.rows.size - 1 - (place / phases.count);
      const Tensor share = widen(shares[row]);
      totals[place % phases.count] += pooling == Pooling::Max
                                          ? where(widen(winners[row]) == tap, share, 0)
                                          : share / window.size;
    }
    for (Tensor& total : totals) total = convert(total, x.dtype());
    return {phases.merge(stack(totals, axis + 1), axis)};
  }

 private:
  [[nodiscard]] Tensors taps_in(const Tensor& x) const {
    return taps_of(x, axis, window, pooling == Pooling::Max ? -HUGE_VAL : 0);
  }

  /// The first tap of each window that holds its largest element or a NaN. Where a half can hold
  /// its number, that takes half the memory.
  [[nodiscard]] Tensor winning_tap(const Tensor& x, const Tensor& largest) const {
    constexpr std::int64_t kMostInHalves = 256;
    const Tensors taps = taps_in(x);
    Tensor winner = full(largest.shape(), static_cast<double>(window.size - 1), x.device());
    for (std::int64_t tap = window.size - 2; tap >= 0; --tap) {
      winner = where(taps[tap] == largest || taps[tap] != taps[tap], tap, winner);
    }
    return is_half(x.dtype()) && window.size <= kMostInHalves ? convert(winner, x.dtype()) : winner;
  }
};

/// `values` as a tensor that broadcasts along one axis of `x`.
Tensor along(const std::vector<float>& values, const Tensor& x, int axis) {
  return tensor(values, with_extent(Shape(x.rank(), 1), axis, std::ssize(values)), x.device());
}

/// The means of windows over only their taps from `begin` up to `end`, from those over all taps.
Tensor means_within(const Tensor& means, int axis, const Window& window, std::int64_t begin,
                    std::int64_t end) {
  if (begin <= -window.before && window.reach() - window.before <= end) return means;
  std::vector<float> counts;
  for (std::int64_t i = 0; i < window.count; ++i) {
    const std::int64_t first = (i * window.stride) - window.before;
    counts.push_back(
        static_cast<float>(std::min(first + window.size, end) - std::max(first, begin)));
  }
  return convert(widen(means) * window.size / along(counts, means, axis), means.dtype());
}

/// With `ceil_mode`, a last window counts if it begins before the padding at the end does.
Window pooling_window(Window window, std::int64_t extent, bool ceil_mode, std::string_view op) {
  require(2 * window.before <= window.size, op, " takes a padding of at most half the window's ",
          window.size, ", not ", window.before, '.');
  window = fitted(window, extent + (ceil_mode ? window.stride - 1 : 0), op);
  if ((window.count - 1) * window.stride >= extent + window.before) --window.count;
  return window;
}

/// Window i goes from ⌊i · length / count⌋ up to ⌈(i + 1) · length / count⌉.
Tensor pool_evenly(Pooling pooling, const Tensor& x, int axis, std::int64_t count) {
  const Tensor lines = as_lines(x, axis);
  const std::int64_t length = lines.size(1);
  const auto begin = [&](std::int64_t i) { return i * length / count; };
  std::vector<float> sizes(count);
  for (std::int64_t i = 0; i < count; ++i)
    sizes[i] = static_cast<float>(ceil_div((i + 1) * length, count) - begin(i));
  const auto widest = static_cast<std::int64_t>(std::ranges::max(sizes));

  Tensor windows = lines;
  if (length % count != 0) {
    // A shorter window is filled up with its first element, or for a mean with zeros.
    std::vector<std::int32_t> ids;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t filler = pooling == Pooling::Max ? begin(i) : -1;
      for (std::int64_t tap = 0; tap < widest; ++tap) {
        ids.push_back(static_cast<std::int32_t>(static_cast<float>(tap) < sizes[i] ? begin(i) + tap
                                                                                   : filler));
      }
    }
    windows = gather_lines(lines, tensor(ids, {1, count * widest, 1}, x.device()));
  }
  windows = reshape(windows, {lines.size(0) * count, widest, lines.size(2)});
  const Shape shape = with_extent(x.shape(), axis, count);
  if (pooling == Pooling::Max)
    return reshape(gather_lines(windows, unsqueeze(argmax(windows, 1), 1)), shape);
  return reshape(sum(windows, 1), shape) / along(sizes, x, axis);
}

}  // namespace

Tensor pool(Pooling pooling, int axes, const Tensor& x, Extents size, const PoolOptions& options) {
  const std::string op = name_of(pooling, axes);
  require_positions(x, axes, op);
  const Shape sizes = per_axis(size, axes, 1, "size", op);
  const Shape strides = per_axis(options.stride.value_or(size), axes, 1, "stride", op);
  const Shape dilations = per_axis(options.dilation, axes, 1, "dilation", op);
  const Shape paddings = per_axis(options.padding, axes, 0, "padding", op);
  require(pooling == Pooling::Max || dilations == Shape(axes, 1), op, " takes no dilation.");

  Tensor pooled = channels_last(x);
  for (int i = axes - 1; i >= 0; --i) {
    const std::int64_t extent = x.size(2 + i);
    require(extent > 0, op, " cannot pool ", x.shape(), ", which has no positions.");
    const Window window = pooling_window({sizes[i], strides[i], dilations[i], paddings[i]}, extent,
                                         options.ceil_mode, op);
    pooled = graph::make<Pool>({pooled}, pooling, 1 + i, window);
    if (pooling == Pooling::Max) continue;
    const std::int64_t margin = options.counts_padding ? window.before : 0;
    pooled = means_within(pooled, 1 + i, window, -margin, extent + margin);
  }
  return channels_first(pooled);
}

Tensor pool_adaptively(Pooling pooling, int axes, const Tensor& x, Extents extents) {
  const std::string op = "adaptive_" + name_of(pooling, axes);
  require_positions(x, axes, op);
  const Shape counts = per_axis(extents, axes, 1, "extent", op);
  Tensor pooled = channels_last(x);
  for (int i = axes - 1; i >= 0; --i) {
    require(x.size(2 + i) > 0, op, " cannot pool ", x.shape(), ", which has no positions.");
    pooled = pool_evenly(pooling, pooled, 1 + i, counts[i]);
  }
  return channels_first(convert(pooled, x.dtype()));
}

}  // namespace ops

using ops::Pooling;

Tensor max_pool1d(const Tensor& x, std::int64_t size, const PoolOptions& options) {
  return ops::pool(Pooling::Max, 1, x, size, options);
}

Tensor max_pool2d(const Tensor& x, Extents size, const PoolOptions& options) {
  return ops::pool(Pooling::Max, 2, x, size, options);
}

Tensor avg_pool1d(const Tensor& x, std::int64_t size, const PoolOptions& options) {
  return ops::pool(Pooling::Mean, 1, x, size, options);
}

Tensor avg_pool2d(const Tensor& x, Extents size, const PoolOptions& options) {
  return ops::pool(Pooling::Mean, 2, x, size, options);
}

Tensor adaptive_max_pool1d(const Tensor& x, std::int64_t extent) {
  return ops::pool_adaptively(Pooling::Max, 1, x, extent);
}

Tensor adaptive_max_pool2d(const Tensor& x, Extents extents) {
  return ops::pool_adaptively(Pooling::Max, 2, x, extents);
}

Tensor adaptive_avg_pool1d(const Tensor& x, std::int64_t extent) {
  return ops::pool_adaptively(Pooling::Mean, 1, x, extent);
}

Tensor adaptive_avg_pool2d(const Tensor& x, Extents extents) {
  return ops::pool_adaptively(Pooling::Mean, 2, x, extents);
}

}  // namespace weft
