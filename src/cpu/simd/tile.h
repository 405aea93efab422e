// Included once per Highway target.
#if defined(WEFT_CPU_SIMD_TILE_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_SIMD_TILE_H
#undef WEFT_CPU_SIMD_TILE_H
#else
#define WEFT_CPU_SIMD_TILE_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "base/compiler.h"

// A small array of vectors stays in registers only if every loop over it is unrolled. The loop
// around those must stay rolled, or a compiler reorders its sums and runs out of registers.
#define WEFT_UNROLLED WEFT_UNROLL(8)
#define WEFT_ROLLED WEFT_UNROLL(1)

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kTag;
inline constexpr std::int64_t kLanes = hn::MaxLanes(kTag);
using V = hn::Vec<decltype(kTag)>;

inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
/// The sums of a tile of six rows take three quarters of the registers.
inline constexpr int kTileVectors = kRegisters / 8;
inline constexpr std::int64_t kTileColumns = kTileVectors * kLanes;

/// Left to itself, GCC loads a vector again for each use, or holds an integer sum twice, under two
/// types, and spills half of them.
template <class Vector>
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  WEFT_KEEP_IN_REGISTER(vector.raw);
#endif
}

}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
