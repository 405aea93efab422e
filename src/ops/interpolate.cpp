#include <weft/convolution.h>

#include <algorithm>

#include "ops/channels.h"
#include "ops/common.h"

namespace weft {
namespace {

/// Where position i of `count` lies among the `length` positions of the input.
double source_of(std::int64_t i, std::int64_t count, std::int64_t length,
                 const InterpolateOptions& options) {
  const auto place = static_cast<double>(i);
  if (options.mode == Interpolation::Nearest) {
    // PyTorch takes this product in f32, which decides where it comes close to a whole number.
    return static_cast<float>(i) * (static_cast<float>(length) / static_cast<float>(count));
  }
  if (options.align_corners)
    return count == 1 ? 0
                      : place * static_cast<double>(length - 1) / static_cast<double>(count - 1);
  return std::max(((place + 0.5) * static_cast<double>(length) / static_cast<double>(count)) - 0.5,
                  0.0);
}

Tensor resized(const Tensor& x, int axis, std::int64_t count, const InterpolateOptions& options) {
  const std::int64_t length = x.size(axis);
  const bool is_nearest = options.mode == Interpolation::Nearest;
  if (count == length || (is_nearest && count % length == 0))
    return repeat(x, count / length, axis);

  std::vector<std::int32_t> lower;
  std::vector<double> fractions;
  for (std::int64_t i = 0; i < count; ++i) {
    const double source = source_of(i, count, length, options);
    lower.push_back(static_cast<std::int32_t>(std::min(source, static_cast<double>(length - 1))));
    fractions.push_back(source - lower.back());
  }
  const Tensor ids = tensor(lower, {count}, x.device());
  if (is_nearest) return take(x, axis, ids);
  const Shape shape = ops::with_extent(Shape(x.rank(), 1), axis, count);
  const Tensor share =
      x.dtype() == DType::F64
          ? tensor(fractions, shape, x.device())
          : tensor(std::vector<float>(fractions.begin(), fractions.end()), shape, x.device());
  return take(x, axis, ids) * (1 - share) + take(x, axis, minimum(ids + 1, length - 1)) * share;
}

int axes_of(const Tensor& x, std::string_view op) {
  ops::require_inputs(
      is_floating(x.dtype()) && (x.rank() == 3 || x.rank() == 4) && x.size(2) > 0 && x.size(-1) > 0,
      op, "floats [N, C, L] or [N, C, H, W] with some positions", {graph::type_of(x)});
  return x.rank() - 2;
}

}  // namespace

Tensor interpolate(const Tensor& x, Extents extents, const InterpolateOptions& options) {
  const Shape counts =
      ops::per_axis(extents, axes_of(x, "interpolate"), 1, "extent", "interpolate");
  require(!options.align_corners || options.mode == Interpolation::Linear,
          "Only linear interpolation can align corners.");
  Tensor result = ops::channels_last(x);
  for (int i = 0; i < std::ssize(counts); ++i) result = resized(result, 1 + i, counts[i], options);
  return ops::channels_first(ops::convert(result, x.dtype()));
}

Tensor upsample(const Tensor& x, Extents factors, const InterpolateOptions& options) {
  const Shape each = ops::per_axis(factors, axes_of(x, "upsample"), 1, "factor", "upsample");
  return interpolate(x, {x.size(2) * each.front(), x.size(-1) * each.back()}, options);
}

}  // namespace weft
