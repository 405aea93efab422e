#pragma once

#include <weft/types.h>

#include <numbers>

#include "gpu/shader/value.h"

// Functions of floats that are right over their whole domain, which the built-in ones need not be.

namespace weft::gpu::shader {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;
inline constexpr float kLn2 = std::numbers::ln2_v<float>;
/// Stands in for -∞, which WGSL rejects as a constant.
inline constexpr float kLowest = -3.4028234e38F;

/// `value`, hidden from the compiler's constant evaluation, which rejects infinite results.
[[nodiscard]] Expr opaque(Expr value);
/// Any float, even one that is not finite.
[[nodiscard]] F32 any_float(float number);

[[nodiscard]] inline F32 sqrt(F32 x) { return F32(apply(Code::Sqrt, x)); }
[[nodiscard]] inline F32 rsqrt(F32 x) { return F32(apply(Code::Rsqrt, x)); }
[[nodiscard]] inline F32 exp2(F32 x) { return F32(apply(Code::Exp2, x)); }
[[nodiscard]] inline F32 log2(F32 x) { return F32(apply(Code::Log2, x)); }
[[nodiscard]] inline F32 exp(F32 x) { return exp2(x * kLog2E); }
[[nodiscard]] inline F32 log(F32 x) { return log2(x) * kLn2; }
[[nodiscard]] inline F32 lane_sum(F32 x) { return F32(fold_lanes(Code::Add, x)); }

/// Of an F32 or an F64.
[[nodiscard]] Bool is_nan(Expr x);
[[nodiscard]] Bool is_finite(F32 x);
[[nodiscard]] F32 sin(F32 x);
[[nodiscard]] F32 cos(F32 x);
[[nodiscard]] F32 tanh(F32 x);
[[nodiscard]] F32 pow(F32 base, F32 exponent);
[[nodiscard]] F32 sigmoid(F32 x);

/// Where a float goes that lies midway between two halves. Leaving that open makes bf16 several
/// times cheaper, and costs nothing for sums, which are hardly ever ties.
enum class Tie : std::uint8_t { ToEven, Either };

/// Two halves to a word, the first in the low bits; a lone float leaves the high bits zero. A float
/// beyond the half's range becomes infinite.
[[nodiscard]] U32 pack_halves(F32 x, DType half = DType::F16, Tie tie = Tie::ToEven);
/// The same as f16, but cheaper, for two or four floats that are known to be within its range. A
/// tie may round either way.
[[nodiscard]] U32 pack_small_halves(F32 x);

/// The cheapest way to a bf16 is to cut a float's lower bits off. That loses 2⁻⁸ / ln 4 of it on
/// average, so a float that is first multiplied by this comes out without bias, and nearly as close
/// as by rounding. The factor can often join one that is there already.
inline constexpr float kGainBeforeCut = 1 + (0x1p-9F / std::numbers::ln2_v<float>);
[[nodiscard]] F32 cut_to_bf16(F32 x);
/// Two or four floats, cut and packed.
[[nodiscard]] U32 pack_cut_bf16(F32 x);

/// The halves of one or two words.
[[nodiscard]] F32 unpack_halves(U32 words, DType half = DType::F16);
[[nodiscard]] F32 round_to_half(F32 x, DType half = DType::F16);

/// The two halves of a word, to compute with as they are.
[[nodiscard]] inline F16 as_halves(U32 word) {
  return F16(emit(Code::AsHalves, {Element::F16, 2}, {word}));
}
/// The dot product of two words of four signed bytes. It needs `Capabilities::byte_dots`.
[[nodiscard]] inline I32 dot_bytes(U32 a, U32 b) {
  return I32(emit(Code::DotBytes, {Element::I32, 1}, {a, b}));
}

}  // namespace weft::gpu::shader
