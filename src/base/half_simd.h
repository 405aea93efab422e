// Included once per Highway target.
#if defined(WEFT_BASE_HALF_SIMD_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_BASE_HALF_SIMD_H
#undef WEFT_BASE_HALF_SIMD_H
#else
#define WEFT_BASE_HALF_SIMD_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

/// The f32 vector of tag `d` for a vector of f16 bits.
template <class D, class Bits>
HWY_INLINE auto promote_f16(D d, Bits bits) {
  namespace hn = hwy::HWY_NAMESPACE;
  const auto x = hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
  if constexpr (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) return x;
  // Without an instruction for this, Highway takes the top exponent for an ordinary one.
  return hn::IfThenElse(hn::Ge(hn::Abs(x), hn::Set(d, 65536)), hn::Or(x, hn::Inf(d)), x);
}

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
