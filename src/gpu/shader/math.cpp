#include "gpu/shader/math.h"

#include <cmath>
#include <limits>

#include "gpu/shader/builder.h"
#include "gpu/shader/control.h"

namespace weft::gpu::shader {
namespace {

constexpr float kPi = std::numbers::pi_v<float>;

F32 floor(F32 x) { return F32(apply(Code::Floor, x)); }

F32 clamp(F32 x, float limit) { return min(max(x, -limit), limit); }

/// x less the nearest multiple of 2π. That constant comes in parts with so few bits that their
/// products with the number of turns are exact; the clamps keep compilers from adding them up
/// again.
F32 within_one_turn(F32 x) {
  const F32 turns = floor(x * (0.5F / kPi) + 0.5F);
  const F32 coarse = clamp(x - turns * 6.28125F, -kLowest);
  const F32 fine = clamp(coarse - turns * 1.9378662109375e-3F, -kLowest);
  return fine + turns * 2.5590313510230747e-6F;
}

/// The sine of an `angle` within ±π/2 that stands for `x`. A GPU's own may be off by 2^-11, which
/// RoPE passes on to the logits. Taylor's series up to the 11th power is off by 6e-8.
F32 small_sine(F32 angle, F32 x) {
  const F32 y = clamp(angle, kPi / 2);
  const F32 square = y * y;
  F32 sum = 1.0F - square * (1.0F / 110);
  for (const float divisor : {72.0F, 42.0F, 20.0F, 6.0F}) sum = 1.0F - square * (1 / divisor) * sum;
  return select(is_finite(x), clamp(y * sum, 1.0F),
                any_float(std::numeric_limits<float>::quiet_NaN()));
}

/// `x` rounded to the digits of a half, a tie to the even one, so that packing it is exact. A half
/// has 13 bits fewer, and one fewer still for each binade from 2⁻¹⁴ down to its least value, 2⁻²⁴.
F32 with_digits_of_half(F32 x) {
  constexpr std::uint32_t kLeast = 103U << 23U;
  constexpr std::uint32_t kHalfOfLeast = 102U << 23U;
  const U32 bits = U32::from_bits(x.constant() ? opaque(x) : x);
  const U32 size = bits & 0x7FFFFFFFU;
  const U32 dropped = 126 - min(max(size >> 23, 103), 113);
  const U32 is_odd = ((size | 0x800000U) >> dropped) & 1;
  const U32 rounded = (size + (0x7FFFFFFFU >> (32 - dropped)) + is_odd) >> dropped << dropped;
  const U32 tiny = select(size > kHalfOfLeast, U32(kLeast), 0);
  const U32 nearest = select(size < kLeast, tiny, select(size < 0x7F000000U, rounded, size));
  return F32::from_bits(nearest | (bits & 0x80000000U));
}

U32 pack(Code code, F32 x) {
  std::vector<U32> words;
  for (int i = 0; i < x.lanes(); i += 2) {
    const F32 pair = F32::of({x[i], i + 1 < x.lanes() ? x[i + 1] : 0.0F});
    words.emplace_back(emit(code, {}, {pair}));
  }
  return U32::of(words);
}

/// The scales of Q6_K are often subnormal, so a GPU that flushes those gets them from their bits:
/// the ten below the exponent count steps of 2⁻²⁴.
F32 unpack_f16(U32 word) {
  const F32 unpacked(emit(Code::UnpackHalves, {Element::F32, 2}, {word}));
  if (!Builder::current().device().flushes_halves) return unpacked;
  const U32 bits = U32::of({word, word >> 16});
  const U32 size = U32::from_bits(F32::from(bits & 0x3FFU) * 0x1p-24F);
  return select(equal(bits & 0x7C00U, 0), F32::from_bits(size | ((bits & 0x8000U) << 16)),
                unpacked);
}

/// To the nearest, and a tie to the even one. A NaN is made quiet, which keeps it one.
F32 round_to_bf16(F32 unrounded) {
  // As a constant, a result that is infinite would be rejected.
  const F32 x(unrounded.constant() ? opaque(unrounded) : unrounded);
  const U32 bits = U32::from_bits(x);
  const U32 rounded = select(is_nan(x), bits | 0x400000U, bits + ((bits >> 16) & 1) + 0x7FFFU);
  return F32::from_bits(rounded & 0xFFFF0000U);
}

/// A bf16 is the upper half of a float. The lower halves of `bits` must be zero.
U32 pack_upper_bits(U32 bits) {
  std::vector<U32> words;
  for (int i = 0; i < bits.lanes(); i += 2) {
    words.push_back(i + 1 < bits.lanes() ? (bits[i] >> 16) | bits[i + 1] : bits[i] >> 16);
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

Bool is_nan(Expr x) {
  if (x.type().element == Element::F32) return (U32::from_bits(x) & 0x7FFFFFFFU) > 0x7F800000U;
  return (I64::from_bits(x) & 0x7FFFFFFFFFFFFFFF) > 0x7FF0000000000000;
}

F32 sin(F32 x) {
  const F32 angle = within_one_turn(x);
  return small_sine(max(min(angle, kPi - angle), -kPi - angle), x);
}

F32 cos(F32 x) { return small_sine(kPi / 2 - abs(within_one_turn(x)), x); }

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

U32 pack_halves(F32 x, DType half, Tie tie) {
  if (half == DType::BF16 && tie == Tie::Either && !x.constant()) {
    // Half a step is 2⁻⁸ of x's sign and exponent. Added as floats, a NaN stays one.
    return pack_cut_bf16(F32::from_bits(U32::from_bits(x) & 0xFF800000U) * 0x1p-8F + x);
  }
  if (half == DType::BF16) return pack_upper_bits(U32::from_bits(round_to_bf16(x)));
  const bool truncates = Builder::current().device().truncates_halves;
  return pack(Code::PackAnyHalves, truncates ? with_digits_of_half(x) : x);
}

U32 pack_small_halves(F32 x) { return pack(Code::PackHalves, x); }

F32 cut_to_bf16(F32 x) { return F32::from_bits(U32::from_bits(x) & 0xFFFF0000U); }

U32 pack_cut_bf16(F32 x) { return pack_upper_bits(U32::from_bits(cut_to_bf16(x))); }

F32 unpack_halves(U32 words, DType half) {
  std::vector<F32> pairs(words.lanes());
  for (int i = 0; i < words.lanes(); ++i) {
    pairs[i] = half == DType::BF16
                   ? F32::from_bits(U32::of({words[i] << 16, words[i] & 0xFFFF0000U}))
                   : unpack_f16(words[i]);
  }
  return F32::of(pairs);
}

F32 round_to_half(F32 x, DType half) {
  if (half == DType::BF16) return round_to_bf16(x);
  const F32 rounded = unpack_halves(pack_halves(x));
  return x.lanes() == 1 ? rounded[0] : rounded;
}

}  // namespace weft::gpu::shader
