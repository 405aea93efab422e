#include "gpu/shader/math.h"

#include <cmath>
#include <limits>
#include <span>

#include "base/erf_series.h"
#include "gpu/shader/control.h"

namespace weft::gpu::shader {
namespace {

// GELU(x) = x · σ(a·x + b·x³), since (1 + tanh u) / 2 = σ(2u).
constexpr float kGeluLinear = 1.5957691216F;
constexpr float kGeluCubic = kGeluLinear * 0.044715F;

F32 floor(F32 x) { return F32(apply(Code::Floor, x)); }

F32 clamp(F32 x, float limit) { return min(max(x, -limit), limit); }

/// x less the nearest multiple of 2π. That constant comes in parts with so few bits that their
/// products with the number of turns are exact; the clamps keep compilers from adding them up
/// again.
F32 within_one_turn(F32 x) {
  const F32 turns = floor(x * (0.5F / std::numbers::pi_v<float>)+0.5F);
  const F32 coarse = clamp(x - turns * 6.28125F, -kLowest);
  const F32 fine = clamp(coarse - turns * 1.9378662109375e-3F, -kLowest);
  return select(is_finite(x), fine + turns * 2.5590313510230747e-6F, x);
}

F32 polynomial(F32 x, std::span<const double> coefficients) {
  F32 sum = coefficients.back();
  for (std::size_t i = coefficients.size() - 1; i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

U32 pack(Code code, F32 x) {
  std::vector<U32> words;
  for (int i = 0; i < x.lanes(); i += 2) {
    const F32 pair = F32::of({x[i], i + 1 < x.lanes() ? x[i + 1] : 0.0F});
    words.emplace_back(emit(code, {}, {pair}));
  }
  return U32::of(words);
}

}  // namespace

Expr opaque(Expr value) { return Var<Expr>("hidden", value).get(); }

F32 any_float(float number) {
  if (std::isfinite(number)) return number;
  return F32::from_bits(opaque(U32(std::bit_cast<std::uint32_t>(number))));
}

// By the exponent's bits, since compilers assume that floats are finite and delete x != x.
Bool is_finite(F32 x) { return not_equal(U32::from_bits(x) & 0x7F800000U, 0x7F800000U); }

F32 expm1(F32 x) {
  constexpr std::array kSeries{1.0,       1.0 / 2,   1.0 / 6,    1.0 / 24,
                               1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320};
  return select(abs(x) < 0.5, x * polynomial(x, kSeries), exp(x) - 1);
}

F32 log1p(F32 x) {
  constexpr std::array kSeries{2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13};
  const F32 ratio = x / (x + 2);
  return select(abs(x) < 0.5, ratio * polynomial(ratio * ratio, kSeries), log(x + 1));
}

F32 erf(F32 x) {
  using Series = ErfSeries<float>;
  const F32 size = min(abs(x), Series::kLimit);
  const F32 far = 1 - exp(-size * size) * polynomial((size - 2) / (size + 2), Series::kFar);
  return select(abs(x) >= 1, select(x < 0, -far, far), x * polynomial(x * x, Series::kNear));
}

F32 sin(F32 x) { return F32(apply(Code::Sin, within_one_turn(x))); }

F32 cos(F32 x) { return F32(apply(Code::Cos, within_one_turn(x))); }

// Some GPUs divide two exponentials, which overflow. From 10 on, the result is 1 in f32.
F32 tanh(F32 x) { return select(abs(x) > 10.0F, clamp(x, 1.0F), F32(apply(Code::Tanh, x))); }

F32 pow(F32 base, F32 exponent) {
  const F32 power(opaque(exponent));
  const F32 at_zero = select(power < 0.0F, any_float(std::numeric_limits<float>::infinity()), 0.0F);
  const F32 size = select(equal(base, 0.0F), at_zero, exp2(power * log2(abs(base))));
  const F32 of_negative =
      select(equal(floor(power), power), select(equal(floor(power / 2) * 2, power), size, -size),
             any_float(std::numeric_limits<float>::quiet_NaN()));
  return select(equal(power, 0.0F), 1.0F, select(base < 0.0F, of_negative, size));
}

F32 sigmoid(F32 x) { return select(x < -80.0F, 0.0F, 1.0F / (1.0F + exp2(x * -kLog2E))); }

F32 silu_slope(F32 x) {
  const F32 gate = sigmoid(x);
  return gate + x * gate * (1.0F - gate);
}

F32 gelu(F32 x) { return x * sigmoid(x * (kGeluLinear + kGeluCubic * x * x)); }

F32 gelu_slope(F32 x) {
  const F32 squared = min(x * x, 1e4F);  // The gate is 0 or 1 long before; this avoids 0 · ∞.
  const F32 gate = sigmoid(x * (kGeluLinear + kGeluCubic * squared));
  return gate + x * gate * (1.0F - gate) * (kGeluLinear + 3 * kGeluCubic * squared);
}

U32 pack_halves(F32 x) { return pack(Code::PackAnyHalves, x); }

U32 pack_small_halves(F32 x) { return pack(Code::PackHalves, x); }

F32 unpack_halves(U32 words) {
  std::vector<F32> pairs(words.lanes());
  for (int i = 0; i < words.lanes(); ++i) {
    pairs[i] = F32(emit(Code::UnpackHalves, {Element::F32, 2}, {words[i]}));
  }
  return F32::of(pairs);
}

F32 round_to_half(F32 x) {
  const F32 rounded = unpack_halves(pack_halves(x));
  return x.lanes() == 1 ? rounded[0] : rounded;
}

}  // namespace weft::gpu::shader
