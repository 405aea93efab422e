// What the products with quantised weights share. Included once per Highway target.
#if defined(WEFT_CPU_SIMD_UNITS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_SIMD_UNITS_H
#undef WEFT_CPU_SIMD_UNITS_H
#else
#define WEFT_CPU_SIMD_UNITS_H
#endif

#include <hwy/highway.h>

#include <bit>
#include <cstdint>

#include "cpu/simd/tile.h"
#include "quant/format.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {

/// The levels of a non-linear format are raised by this, so that all codes are unsigned.
inline constexpr int kNonLinearZero = 128;

constexpr int zero_of(const quant::Format& format) {
  return format.spacing == quant::Spacing::Linear ? format.zero : kNonLinearZero;
}

/// Up to a unit's quads in a vector. A wider one would span too many scales, and a product of few
/// rows waits for memory anyway.
namespace narrow {

inline constexpr hn::CappedTag<float, 8> kFloats;
inline constexpr hn::RebindToSigned<decltype(kFloats)> kIntegers;
inline constexpr hn::RebindToUnsigned<decltype(kFloats)> kWords;
inline constexpr hn::Repartition<std::int16_t, decltype(kFloats)> kShorts;
inline constexpr int kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<decltype(kFloats)>;
using Integers = hn::Vec<decltype(kIntegers)>;
using Words = hn::Vec<decltype(kWords)>;

/// A unit of activations as whole numbers under one scale.
class UnitLevels {
 public:
  HWY_INLINE explicit UnitLevels(const float* x) : x_(x) {
    // Magnitudes are ordered as their bits are, with a NaN above all.
    auto peaks = hn::Set(kIntegers, std::bit_cast<std::int32_t>(kLeastPeak));
    WEFT_UNROLLED for (int i = 0; i < quant::kUnit; i += kLanes) {
      peaks = hn::Max(peaks, hn::BitCast(kIntegers, hn::Abs(hn::LoadU(kFloats, x + i))));
    }
    peak_ = hn::BitCast(kFloats, hn::MaxOfLanes(kIntegers, peaks));
    inverse_ = hn::Set(kFloats, kLargestLevel) / peak_;
  }

  /// It is not finite unless all values are.
  [[nodiscard]] HWY_INLINE float scale() const { return hn::GetLane(peak_) * (1 / kLargestLevel); }

  [[nodiscard]] HWY_INLINE Integers from(int first) const {
    return hn::NearestInt(hn::LoadU(kFloats, x_ + first) * inverse_);
  }

 private:
  static constexpr float kLargestLevel = 127 * 256;  ///< So that each fits two signed bytes.
  static constexpr float kLeastPeak = 0x1p-110F;     ///< Keeps the scale and its inverse normal.

  const float* x_;
  Floats peak_, inverse_;
};

}  // namespace narrow
}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
