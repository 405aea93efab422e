// The reductions that are functions of the primitive ones.

#include <algorithm>
#include <cmath>

#include "ops/common.h"

namespace weft {
namespace {

/// `x` in the type that its mean has.
Tensor as_floats(const Tensor& x) {
  return is_floating(x.dtype()) ? ops::widen(x) : cast(x, DType::F32);
}

}  // namespace

// In two passes, since the mean of the squares less the square of the mean cancels.
Tensor variance(const Tensor& x, const Axes& axes, bool keep, int correction) {
  const Tensor numbers = as_floats(x);
  const Tensor squares = sum(square(numbers - mean(numbers, axes, true)), axes, keep);
  const std::int64_t count = x.count() / std::max<std::int64_t>(squares.count(), 1);
  return squares / std::max<std::int64_t>(count - correction, 0);
}

// The root has no slope at zero, so equal elements get the gradient 0 and not NaN.
Tensor standard_deviation(const Tensor& x, const Axes& axes, bool keep, int correction) {
  const Tensor spread = variance(x, axes, keep, correction);
  const Tensor is_flat = equal(spread, 0);
  return where(is_flat, 0, sqrt(where(is_flat, 1, spread)));
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keep) {
  const Tensor numbers = as_floats(x);
  if (x.count() == 0) return sum(numbers, axes, keep) - HUGE_VAL;
  const Tensor largest = stop_gradient(max(numbers, axes, true));
  const Tensor shift = where(is_finite(largest), largest, 0);
  const Tensor total = sum(exp(numbers - shift), axes, keep);
  return log(total) + reshape(shift, total.shape());
}

Tensor argmin(const Tensor& x, int axis) {
  return argmax(x == min(x, {axis}, true) || x != x, axis);
}

}  // namespace weft
