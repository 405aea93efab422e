// ARM's dot products of signed bytes. Included once per Highway target.
//
// Highway has them only in a target that also needs bf16, which Apple's M1, Neoverse N1 and the
// Cortex-A76 lack. So a kernel is built twice for plain NEON, and `with_dots` chooses.
#if defined(WEFT_CPU_SIMD_DOT_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CPU_SIMD_DOT_H
#undef WEFT_CPU_SIMD_DOT_H
#else
#define WEFT_CPU_SIMD_DOT_H
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "base/compiler.h"
#include "base/platform/system.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {

/// Calls `body` with `std::true_type` if this processor has the functions below, and else with
/// `std::false_type`.
template <class Body>
HWY_INLINE void with_dots(const Body& body) {
  if constexpr (HWY_ARCH_ARM_A64 && HWY_TARGET_IS_NEON) {
    static const bool has_dots = platform::has_byte_dot_products();
    if (has_dots) return body(std::true_type());
  }
  body(std::false_type());
}

/// Each lane of `sums` gains the dot product of its own four bytes of `a` and of `b`.
template <class Sums, class Bytes>
HWY_INLINE void add_quad_dots(Sums& sums, Bytes a, Bytes b) {
  WEFT_SDOT(sums.raw, a.raw, b.raw);
}

/// The same, but all lanes take quad number `Quad` of `b`.
template <int Quad, class Sums, class Bytes>
HWY_INLINE void add_quad_dots(Sums& sums, Bytes a, Bytes b) {
  WEFT_SDOT_LANE(sums.raw, a.raw, b.raw, Quad);
}

}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
