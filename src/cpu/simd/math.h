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

#include "base/arithmetic.h"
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
  HWY_UNROLL(32)
  for (std::size_t i = 2; i <= Count; ++i) {
    sum = hn::MulAdd(sum, x, all<V>(coefficients[Count - i]));
  }
  return sum;
}

/// A NaN stays one. x86 returns the second operand for it, which saves a comparison.
template <class V>
HWY_INLINE V at_least(double bound, V x) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128) return hn::Max(all<V>(bound), x);
  return hn::IfThenElse(x < all<V>(bound), all<V>(bound), x);
}

/// exp(x) for f32 x up to 89, in half the instructions of `exp`, and within 2 ulp. It differs only
/// at the ends of the range: it is 0 below 2^-126.5, and infinite above 2^127.5.
template <class V>
HWY_INLINE V quick_exp(V x) {
  // x = n ln 2 + r. Adding the constant rounds n into the low bits, with the exponent's bias.
  constexpr double kRounder = 0x1.8p23 + 127;
  constexpr double kLn2High = 0.693359375;  // Its product with n is exact.
  // Fitted to exp on |r| ≤ ln 2 / 2, for the least relative error.
  constexpr std::array<double, 6> kSeries{1,           0.999999702,  0.499991506,
                                          0.166676357, 0.0418979302, 0.00829031505};
  const V bounded = at_least(-88, x);
  const V shifted = hn::MulAdd(bounded, all<V>(std::numbers::log2e), all<V>(kRounder));
  const V n = shifted - all<V>(kRounder);
  const V r = hn::MulAdd(n, all<V>(kLn2High - std::numbers::ln2),
                         hn::NegMulAdd(n, all<V>(kLn2High), bounded));
  const hn::DFromV<V> d;
  const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), shifted));
  return polynomial(r, kSeries) * hn::BitCast(d, power);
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
  if constexpr (sizeof(hn::TFromV<V>) == sizeof(float)) {
    return all<V>(1) / (all<V>(1) + quick_exp(hn::Neg(at_least(-89, x))));
  } else {
    return all<V>(1) / (all<V>(1) + exp(hn::Neg(x)));
  }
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

/// `weft::hash` of each lane.
template <class Words>
HWY_INLINE Words hash_lanes(Words key, Words counter) {
  const Words joined = key ^ ((counter + all<Words>(1)) * all<Words>(kHashSpread));
  const Words first = (joined ^ hn::ShiftRight<16>(joined)) * all<Words>(kHashFirstFactor);
  const Words second = (first ^ hn::ShiftRight<15>(first)) * all<Words>(kHashSecondFactor);
  return second ^ hn::ShiftRight<16>(second);
}

}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
