#pragma once

#include <numbers>

#include "base/erf_series.h"
#include "gpu/shader/math.h"
#include "gpu/shader/math64.h"
#include "gpu/shader/series.h"

// Functions that follow from the elementary ones in the same way for F32 and F64.

namespace weft::gpu::shader {

template <class Float>
[[nodiscard]] Float expm1(Float x) {
  constexpr std::size_t kTerms = is_wide(Float::kElement) ? 15 : 8;
  return select(abs(x) < 0.5, expm1_series(x, kTerms), exp(x) - 1);
}

template <class Float>
[[nodiscard]] Float log1p(Float x) {
  constexpr std::size_t kTerms = is_wide(Float::kElement) ? 16 : 7;
  return select(abs(x) < 0.5, log1p_series(x, kTerms), log(x + 1));
}

template <class Float>
[[nodiscard]] Float erf(Float x) {
  using Series = ErfSeries<typename Float::Host>;
  const Float size = min(abs(x), Series::kLimit);
  const Float far = 1 - exp(-size * size) * polynomial((size - 2) / (size + 2), Series::kFar);
  const Float near = x * polynomial(x * x, Series::kNear);
  return select(is_nan(x), x, select(size < 1, near, select(x < 0, -far, far)));
}

template <class Float>
[[nodiscard]] Float silu_slope(Float x) {
  const Float gate = sigmoid(x);
  return gate + x * gate * (1 - gate);
}

// GELU(x) = x · σ(a·x + b·x³), since (1 + tanh u) / 2 = σ(2u).
template <class Host>
inline constexpr auto kGeluLinear =
    static_cast<Host>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
template <class Host>
inline constexpr Host kGeluCubic = static_cast<Host>(0.044715) * kGeluLinear<Host>;

template <class Float, class Host = Float::Host>
[[nodiscard]] Float gelu(Float x) {
  return x * sigmoid(x * (kGeluLinear<Host> + kGeluCubic<Host> * x * x));
}

template <class Float, class Host = Float::Host>
[[nodiscard]] Float gelu_slope(Float x) {
  const Float squared = min(x * x, 1e4);  // The gate is 0 or 1 long before; this avoids 0 · ∞.
  const Float gate = sigmoid(x * (kGeluLinear<Host> + kGeluCubic<Host> * squared));
  return gate + x * gate * (1 - gate) * (kGeluLinear<Host> + 3 * kGeluCubic<Host> * squared);
}

}  // namespace weft::gpu::shader
