// Included once per Highway target.
#if defined(WEFT_CPU_SIMD_MATH_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_SIMD_MATH_H
#undef WEFT_CPU_SIMD_MATH_H
#else
#define WEFT_CPU_SIMD_MATH_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <limits>
#include <numbers>

#include "base/erf_series.h"

// Functions of f32 and f64 vectors. Unlike Highway's own, they are defined for every argument, and
// a NaN stays one.

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// `value` in every lane of a vector like `V`.
template <class V>
HWY_INLINE V all(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

template <class V>
HWY_INLINE V exp(V x) {
  const hn::DFromV<V> d;
  constexpr double kOverflow = std::numeric_limits<hn::TFromV<V>>::max_exponent * std::numbers::ln2;
  return hn::IfThenElse(x < all<V>(kOverflow), hn::Exp(d, x), x + hn::Inf(d));
}

template <class V>
HWY_INLINE V log(V x) {
  const hn::DFromV<V> d;
  const V finite = hn::IfThenElse(hn::IsFinite(x), hn::Log(d, x), x);
  const V not_negative = hn::IfThenElse(x == hn::Zero(d), hn::Neg(hn::Inf(d)), finite);
  return hn::IfThenElse(x < hn::Zero(d), hn::NaN(d), not_negative);
}

template <class V>
HWY_INLINE V expm1(V x) {
  // Above the bound, subtracting 1 changes nothing.
  return hn::IfThenElse(x < all<V>(40), hn::Expm1(hn::DFromV<V>(), x), exp(x));
}

/// The quotient undoes the rounding of 1 + x.
template <class V>
HWY_INLINE V log1p(V x) {
  const V sum = all<V>(1) + x;
  const V rounded = sum - all<V>(1);
  const V correction = hn::IfThenElse(rounded == x, all<V>(1), x / rounded);
  return hn::IfThenElse(sum == all<V>(1), x, log(sum) * correction);
}

/// The lowest power comes first.
template <class V, std::size_t Count>
HWY_INLINE V polynomial(V x, const std::array<double, Count>& coefficients) {
  V sum = all<V>(coefficients.back());
  for (std::size_t i = Count - 1; i-- > 0;) sum = hn::MulAdd(sum, x, all<V>(coefficients[i]));
  return sum;
}

template <class V>
HWY_INLINE V erf(V x) {
  using Series = ErfSeries<hn::TFromV<V>>;
  const V size = hn::Min(hn::Abs(x), all<V>(Series::kLimit));
  const V tail =
      exp(hn::Neg(size * size)) * polynomial((size - all<V>(2)) / (size + all<V>(2)), Series::kFar);
  return hn::IfThenElse(hn::Abs(x) >= all<V>(1), hn::CopySign(all<V>(1) - tail, x),
                        x * polynomial(x * x, Series::kNear));
}

template <class V>
HWY_INLINE V tanh(V x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(hn::DFromV<V>(), x));
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::IsEitherNaN(a, b), a + b, hn::Min(a, b));
}

template <class V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::IsEitherNaN(a, b), a + b, hn::Max(a, b));
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  return all<V>(1) / (all<V>(1) + exp(hn::Neg(x)));
}

/// The slope of x · sigmoid(u(x)), given x · u'(x).
template <class V>
HWY_INLINE V gated_slope(V u, V x_du) {
  const V gate = sigmoid(u);
  return hn::MulAdd(gate * (all<V>(1) - gate), x_du, gate);
}

// GELU is x · (1 + tanh(u / 2)) / 2 = x · sigmoid(u), with u = 2 sqrt(2 / π) (x + 0.044715 x³).
inline constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

template <class V>
HWY_INLINE V gelu(V x) {
  return x * sigmoid(x * hn::MulAdd(x * x, all<V>(kGeluCubic), all<V>(kGeluLinear)));
}

template <class V>
HWY_INLINE V gelu_slope(V x) {
  // The gate is flat long before the bound, which keeps 0 · x³ from being 0 · ∞.
  const V bounded = hn::IfThenElse(hn::Abs(x) > all<V>(100), hn::CopySign(all<V>(100), x), x);
  const V linear = bounded * all<V>(kGeluLinear);
  const V cubic = bounded * bounded * bounded * all<V>(kGeluCubic);
  return gated_slope(linear + cubic, hn::MulAdd(all<V>(3), cubic, linear));
}

}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
