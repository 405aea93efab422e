#include "base/half.h"

#include <algorithm>
#include <cstddef>

#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "base/half.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "base/half_simd.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::Rebind<std::uint16_t, decltype(kFloats)> kBits;

using Floats = hn::Vec<decltype(kFloats)>;
using Bits = hn::Vec<decltype(kBits)>;

Floats from_f16(Bits bits) { return promote_f16(kFloats, bits); }

Floats from_bf16(Bits bits) {
  const hn::Rebind<hwy::bfloat16_t, decltype(kFloats)> halves;
  return hn::PromoteTo(kFloats, hn::BitCast(halves, bits));
}

template <Floats (*Convert)(Bits)>
void widen(const std::uint16_t* from, float* to, std::size_t count) {
  const std::size_t lanes = hn::Lanes(kFloats);
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(Convert(hn::LoadU(kBits, from + i)), kFloats, to + i);
  }
  if (i == count) return;
  hn::StoreN(Convert(hn::LoadN(kBits, from + i, count - i)), kFloats, to + i, count - i);
}

void widen_f16(const std::uint16_t* from, float* to, std::size_t count) {
  widen<from_f16>(from, to, count);
}

void widen_bf16(const std::uint16_t* from, float* to, std::size_t count) {
  widen<from_bf16>(from, to, count);
}

void narrow_f16(const float* from, std::uint16_t* to, std::size_t count) {
  const hn::Rebind<hwy::float16_t, decltype(kFloats)> halves;
  const std::size_t lanes = hn::Lanes(kFloats);
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto values = hn::LoadU(kFloats, from + i);
    hn::StoreU(hn::BitCast(kBits, hn::DemoteTo(halves, values)), kBits, to + i);
  }
  if (i == count) return;
  const auto values = hn::LoadN(kFloats, from + i, count - i);
  hn::StoreN(hn::BitCast(kBits, hn::DemoteTo(halves, values)), kBits, to + i, count - i);
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(widen_f16);
HWY_EXPORT(widen_bf16);
HWY_EXPORT(narrow_f16);

void f16_to_f32(std::span<const std::uint16_t> from, std::span<float> to) {
  HWY_DYNAMIC_DISPATCH(widen_f16)(from.data(), to.data(), from.size());
}

void f32_to_f16(std::span<const float> from, std::span<std::uint16_t> to) {
  HWY_DYNAMIC_DISPATCH(narrow_f16)(from.data(), to.data(), from.size());
}

void bf16_to_f32(std::span<const std::uint16_t> from, std::span<float> to) {
  HWY_DYNAMIC_DISPATCH(widen_bf16)(from.data(), to.data(), from.size());
}

void f32_to_bf16(std::span<const float> from, std::span<std::uint16_t> to) {
  std::transform(from.begin(), from.end(), to.begin(), [](float x) { return f32_to_bf16(x); });
}

float f16_to_f32(std::uint16_t bits) {
  float value = 0;
  f16_to_f32({&bits, 1}, {&value, 1});
  return value;
}

std::uint16_t f32_to_f16(float value) {
  std::uint16_t bits = 0;
  f32_to_f16({&value, 1}, {&bits, 1});
  return bits;
}

std::uint16_t f32_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t kept = bits >> 16U;
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  // A NaN gets its quiet bit, since the rest of its fraction may all be dropped. Otherwise just
  // under half a unit is added, or exactly half if the kept part is odd.
  return static_cast<std::uint16_t>(is_nan ? kept | 0x40U : (bits + 0x7FFFU + (kept & 1U)) >> 16U);
}

}  // namespace weft
#endif
