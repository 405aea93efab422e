// Shader compilers reorder float arithmetic, and assume that floats are finite. So what must be
// exact is done on integers, or has a clamp between its steps.

#include "gpu/shader/math64.h"

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "gpu/shader/derived.h"

namespace weft::gpu::shader {
namespace {

constexpr int kFractionBits = 52;
constexpr std::int64_t kInfinityBits = std::int64_t{0x7FF} << kFractionBits;

constexpr std::int64_t low_bits(int count) { return (std::int64_t{1} << count) - 1; }

I64 shift_left(I64 x, U32 bits) { return I64(apply(Code::ShiftLeft, x, bits)); }
/// It keeps the sign.
I64 shift_right(I64 x, U32 bits) { return I64(apply(Code::ShiftRight, x, bits)); }

I64 size_bits(F64 x) { return I64::from_bits(x) & std::numeric_limits<std::int64_t>::max(); }
Bool has_sign(F64 x) { return I64::from_bits(x) < 0; }
F64 infinity() { return any_double(std::numeric_limits<double>::infinity()); }
F64 not_a_number() { return any_double(std::numeric_limits<double>::quiet_NaN()); }
F64 floor(F64 x) { return F64(apply(Code::Floor, x)); }
F64 clamp(F64 x, double limit) { return min(max(x, -limit), limit); }

/// `x`, which compilers cannot then mix into the arithmetic that follows.
F64 settled(F64 x) { return clamp(x, 1e300); }

/// x - k · ln 2 for a whole k. The constant's first part has 32 bits, so that product is exact.
F64 less_doublings(F64 x, F64 k) {
  return settled(settled(x - k * 0x1.62e42feep-1) - k * 1.9082149292705877e-10);
}

/// exp(r) · 2ᵏ for |r| up to ln 2 / 2 and a whole |k| up to 1100. Half of k joins the exponent's
/// bits, which cannot overflow; the one product then rounds to infinity or towards zero.
F64 scaled_exp(F64 r, F64 k) {
  const I32 power = I32::from(k);
  const I32 half = power / 2;
  const I64 bits =
      I64::from_bits(1 + expm1_series(r, 13)) + shift_left(I64::from(half), kFractionBits);
  return F64::from_bits(bits) *
         F64::from_bits(shift_left(I64::from(power - half + 1023), kFractionBits));
}

/// ln |x| = exponent · ln 2 + rest, where the exponent is whole and |rest| is at most ln 2 / 2.
struct Logarithm {
  F64 exponent;
  F64 rest;
};

Logarithm split_logarithm(F64 x) {
  // A subnormal number is its own bits, taken as an integer, times 2⁻¹⁰⁷⁴.
  const Bool is_subnormal = size_bits(x) <= low_bits(kFractionBits);
  const I64 bits = select(is_subnormal, I64::from_bits(F64::from(size_bits(x))), size_bits(x));
  const I64 exponent =
      shift_right(bits - std::bit_cast<std::int64_t>(std::numbers::sqrt2 / 2), kFractionBits);
  const F64 near_one = F64::from_bits(bits - shift_left(exponent, kFractionBits));
  return {F64::from(I32::from(exponent) - select(is_subnormal, I32(1074), I32(0))),
          log1p_series(settled(near_one - 1), 11)};
}

// Sine and cosine reduce their argument as Payne and Hanek do. With x = m · 2ᵉ and a whole m, the
// bits of 1 / 2π before the e-th add only whole turns, and those far beyond it add nothing.

constexpr int kLimbBits = 27;  ///< A sum of two products of limbs fits an I64.
constexpr int kWordBits = 2 * kLimbBits;
constexpr int kLimbs = 8;

/// A word of zeros, then the binary fraction of 1 / 2π.
constexpr std::array<std::int64_t, 23> kTurnsPerRadian{0,
                                                       0x0A2F9836E4E441,
                                                       0x14A7F09D5F47D4,
                                                       0x34DDC0DB629599,
                                                       0x0F10E4107F9458,
                                                       0x3ABDEBBC561B72,
                                                       0x11B8E909374B80,
                                                       0x06492EEA09D192,
                                                       0x073F877AC72C4A,
                                                       0x1A73EE88235F52,
                                                       0x3AED1213A671C0,
                                                       0x26B45F7E413991,
                                                       0x358E60D4CE7D27,
                                                       0x0845F8BBDF9283,
                                                       0x2C7FE25FFF7816,
                                                       0x180FEF2F118B5A,
                                                       0x029B47DB4D9FB3,
                                                       0x327CB09B74F463,
                                                       0x3D9A797FA8B5D4,
                                                       0x27BAC7EBE5F17B,
                                                       0x0F41CE7DE294A4,
                                                       0x2EA6BFB5FB11F8,
                                                       0x357421580CC11B};

/// A binary fraction, its most significant limb first.
using Fraction = std::array<I64, kLimbs>;

/// The table from bit `offset` on. Each lane has its own, so words are picked and not indexed.
Fraction turns_per_radian_from(U32 offset) {
  std::vector<I64> words(kTurnsPerRadian.begin(), kTurnsPerRadian.end());
  for (std::size_t step = std::bit_floor(words.size()); step > 0; step /= 2) {
    const Bool skips = not_equal((offset / kWordBits) & step, 0);
    for (std::size_t i = 0; i + step < words.size(); ++i) {
      words[i] = select(skips, words[i + step], words[i]);
    }
  }
  const U32 shift = offset % kWordBits;
  Fraction limbs;
  for (int i = 0; i < kLimbs; i += 2) {
    const I64 word =
        shift_left(words[i / 2], shift) | shift_right(words[(i / 2) + 1], kWordBits - shift);
    limbs[i] = shift_right(word, kLimbBits) & low_bits(kLimbBits);
    limbs[i + 1] = word & low_bits(kLimbBits);
  }
  return limbs;
}

/// |x| / 2π less its whole part, for |x| from 1/2 on.
Fraction fraction_of_turn(F64 x) {
  constexpr int kExponentBias = 1023 + kFractionBits;
  const U32 exponent = max(U32::from(shift_right(size_bits(x), kFractionBits)), 1022);
  const Fraction factor = turns_per_radian_from(exponent - (kExponentBias - kWordBits));
  const I64 whole = (size_bits(x) & low_bits(kFractionBits)) | (low_bits(kFractionBits) + 1);
  Fraction product;
  I64 sum = 0;
  for (int i = kLimbs; i-- > 0;) {
    const I64 own = (whole & low_bits(kLimbBits)) * factor[i];
    sum = i + 1 == kLimbs
              ? own
              : own + shift_right(whole, kLimbBits) * factor[i + 1] + shift_right(sum, kLimbBits);
    product[i] = sum & low_bits(kLimbBits);
  }
  return product;
}

/// sin(|x| + quarters · π / 2).
F64 turned_sine(F64 x, int quarters) {
  const Fraction turn = fraction_of_turn(x);
  const auto word = [&](int limb) { return shift_left(turn[limb], kLimbBits) | turn[limb + 1]; };
  const I64 nearest_quarter = shift_right(word(0) + low_bits(kWordBits - 3) + 1, kWordBits - 2);

  // The distance from that quarter takes three words, since the first may be all zeros. Where it is
  // negative they are complemented, so that they do not cancel as floats.
  const I64 high = word(0) - shift_left(nearest_quarter, kWordBits - 2);
  const I64 flip = shift_right(high, 63);
  F64 distance = F64::from(high ^ flip);
  for (const int limb : {2, 4}) {
    distance = distance + F64::from((word(limb) ^ flip) & low_bits(kWordBits)) *
                              std::ldexp(1.0, -limb * kLimbBits);
  }
  const F64 reduced =
      select(high < 0, -distance, distance) * std::ldexp(2 * std::numbers::pi, -kWordBits);

  const Bool is_small = abs(x) < std::numbers::pi / 4;
  const F64 angle = select(is_small, abs(x), reduced);
  const U32 quarter = select(is_small, U32(0), U32::from(nearest_quarter)) + quarters;
  const F64 sine = angle * factorial_series(-angle * angle, 1, 2, 9);
  const F64 cosine = factorial_series(-angle * angle, 0, 2, 9);
  const F64 size = select(equal(quarter & 1, 0), sine, cosine);
  return select(is_finite(x), select(equal(quarter & 2, 0), size, -size), not_a_number());
}

/// |x|ʸ for a finite y and an x that is neither zero nor infinite. It is 2 to the power of y times
/// the exponent, which is taken exactly as a whole number and a fraction, times exp(y · rest).
F64 positive_power(F64 x, F64 y) {
  const auto [exponent, rest] = split_logarithm(x);
  const F64 upper = F64::from_bits(I64::from_bits(y) & ~low_bits(kLimbBits));
  const F64 whole = floor(upper * exponent);
  const F64 fraction = settled(upper * exponent - whole) + settled(y - upper) * exponent;
  const F64 k = floor(clamp(whole + fraction + y * rest * std::numbers::log2e, 1100) + 0.5);
  const F64 r = less_doublings(y * rest, settled(k - whole)) + fraction * std::numbers::ln2;
  return scaled_exp(clamp(r, 1), k);
}

}  // namespace

F64 any_double(double number) {
  if (std::isfinite(number)) return number;
  return F64::from_bits(opaque(I64(std::bit_cast<std::int64_t>(number))));
}

Bool is_finite(F64 x) { return size_bits(x) < kInfinityBits; }

F64 exp(F64 x) {
  const F64 bounded = clamp(x, 750);
  const F64 k = floor(bounded * std::numbers::log2e + 0.5);
  return select(is_nan(x), x, scaled_exp(less_doublings(bounded, k), k));
}

F64 log(F64 x) {
  const auto [exponent, rest] = split_logarithm(x);
  const F64 of_positive = select(is_finite(x), exponent * std::numbers::ln2 + rest, x);
  return select(equal(size_bits(x), 0), -infinity(),
                select(has_sign(x), not_a_number(), of_positive));
}

F64 sin(F64 x) {
  const F64 of_size = turned_sine(x, 0);
  return select(has_sign(x), -of_size, of_size);
}

F64 cos(F64 x) { return turned_sine(x, 1); }

// From 20 on, the result rounds to 1.
F64 tanh(F64 x) {
  const F64 grown = expm1(2 * clamp(x, 20));
  return select(is_nan(x), x, grown / (grown + 2));
}

F64 pow(F64 base, F64 exponent) {
  const F64 x(opaque(base));
  const F64 power(opaque(exponent));
  const F64 y =
      clamp(power, 0x1p64);  // Beyond that, only a base of ±1 gives a finite size above 0.
  const Bool is_zero = equal(size_bits(x), 0);
  const F64 of_finite = select(is_zero, select(y < 0, infinity(), 0), positive_power(x, y));
  const F64 size = select(is_finite(x), of_finite, select(y < 0, 0, infinity()));

  const F64 of_fraction = select(is_zero, size, select(is_finite(x), not_a_number(), size));
  const F64 of_whole = select(equal(floor(y / 2) * 2, y), size, -size);
  const F64 of_numbers =
      select(has_sign(x), select(equal(floor(y), y), of_whole, of_fraction), size);
  const F64 result = select(is_nan(x), x, select(is_nan(power), power, of_numbers));
  const Bool is_one = equal(I64::from_bits(x), std::bit_cast<std::int64_t>(1.0));
  return select(equal(size_bits(power), 0), 1, select(is_one, 1, result));
}

F64 sigmoid(F64 x) { return select(x < -708, 0, 1 / (1 + exp(-x))); }

}  // namespace weft::gpu::shader
