// Rounding to whole numbers, remainders and closeness, as functions of the other elementwise ops.

#include <weft/ops.h>

#include "ops/common.h"

namespace weft {
namespace {

/// Both operands in the type of their sum, with halves widened.
std::pair<Tensor, Tensor> as_tensors(const Operand& a, const Operand& b, const Tensor& sum) {
  const DType dtype = ops::widened(sum.dtype());
  const auto converted = [&](const Operand& x) {
    return x.tensor().defined() ? cast(x.tensor(), dtype) : zeros({}, dtype, sum.device()) + x;
  };
  return {converted(a), converted(b)};
}

}  // namespace

Tensor ceil(const Tensor& x) { return is_floating(x.dtype()) ? -floor(-x) : x; }

// floor(x + 0.5) would be wrong where that sum is itself rounded.
Tensor round(const Tensor& x) {
  if (!is_floating(x.dtype())) return x;
  const Tensor wide = ops::widen(x);
  const Tensor below = floor(wide);
  const Tensor fraction = wide - below;
  const Tensor is_odd = floor(below * 0.5) * 2 != below;
  return ops::convert(where(fraction > 0.5 || (fraction == 0.5 && is_odd), below + 1, below),
                      x.dtype());
}

// The first quotient may be off by one, since integers divide towards zero and a GPU's division of
// floats is not exact. One step of the divisor mends that.
Tensor remainder(const Operand& a, const Operand& b) {
  const Tensor sum = a + b;
  const auto [x, divisor] = as_tensors(a, b, sum);
  const Tensor quotient = floor(x / divisor);
  const Tensor rest = x - quotient * where(quotient == 0, 0, divisor);
  const Tensor is_short = rest != 0 && (rest < 0) != (divisor < 0);
  const Tensor is_over = where(divisor < 0, rest <= divisor, rest >= divisor);
  return ops::convert(where(is_short, rest + divisor, where(is_over, rest - divisor, rest)),
                      sum.dtype());
}

Tensor is_close(const Operand& a, const Operand& b, const Tolerance& tolerance) {
  require(tolerance.relative >= 0 && tolerance.absolute >= 0, "A tolerance must be 0 or more, not ",
          tolerance.relative, " and ", tolerance.absolute, '.');
  const auto [x, y] = as_tensors(a, b, a + b);
  const DType floats = is_floating(x.dtype()) ? x.dtype() : DType::F32;
  const Tensor distance = abs(cast(x, floats) - cast(y, floats));
  const Tensor bound = tolerance.absolute + tolerance.relative * abs(cast(y, floats));
  return x == y || (is_finite(distance) && distance <= bound);
}

bool allclose(const Operand& a, const Operand& b, const Tolerance& tolerance) {
  return all(is_close(a, b, tolerance)).item<bool>();
}

}  // namespace weft
