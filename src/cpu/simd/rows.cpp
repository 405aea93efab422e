#include "cpu/simd/rows.h"

#include <cmath>

#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> kTag;
constexpr std::int64_t kLanes = hn::MaxLanes(kTag);
using V = hn::Vec<decltype(kTag)>;

/// The place of one vector in a row. Only the last may have fewer than all lanes.
template <bool Partial>
struct Place {
  std::int64_t first = 0;
  std::int64_t lanes = kLanes;

  HWY_INLINE V load(const float* row) const {
    return Partial ? hn::LoadN(kTag, row + first, lanes) : hn::LoadU(kTag, row + first);
  }
  HWY_INLINE void store(V x, float* row) const {
    Partial ? hn::StoreN(x, kTag, row + first, lanes) : hn::StoreU(x, kTag, row + first);
  }
  /// `x`, with `padding` in the lanes past the row's end.
  [[nodiscard]] HWY_INLINE V padded(V x, float padding) const {
    return Partial ? hn::IfThenElse(hn::FirstN(kTag, lanes), x, hn::Set(kTag, padding)) : x;
  }
};

template <class Body>
HWY_INLINE void for_each_place(std::int64_t count, const Body& body) {
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(Place<false>{i});
  if (i < count) body(Place<true>{i, count - i});
}

float sum(const float* x, std::int64_t count) {
  V total = hn::Zero(kTag);
  for_each_place(count, [&](auto place) HWY_ATTR { total += place.load(x); });
  return hn::ReduceSum(kTag, total);
}

float dot(const float* a, const float* b, std::int64_t count) {
  V total = hn::Zero(kTag);
  for_each_place(
      count, [&](auto place) HWY_ATTR { total = hn::MulAdd(place.load(a), place.load(b), total); });
  return hn::ReduceSum(kTag, total);
}

float largest(const float* x, std::int64_t count) {
  V best = hn::Set(kTag, -INFINITY);
  for_each_place(count, [&](auto place) HWY_ATTR {
    best = hn::Max(best, place.padded(place.load(x), -INFINITY));
  });
  return hn::ReduceMax(kTag, best);
}

void rescale(const float* x, float center, float scale, float* out, std::int64_t count) {
  for_each_place(count, [=](auto place) HWY_ATTR {
    place.store((place.load(x) - hn::Set(kTag, center)) * hn::Set(kTag, scale), out);
  });
}

void add_scaled(const float* x, float scale, float* out, std::int64_t count) {
  for_each_place(count, [=](auto place) HWY_ATTR {
    place.store(hn::MulAdd(place.load(x), hn::Set(kTag, scale), place.load(out)), out);
  });
}

void multiply_add(const float* a, const float* b, const float* c, float* out, std::int64_t count) {
  for_each_place(count, [=](auto place) HWY_ATTR {
    const V addend = c == nullptr ? hn::Zero(kTag) : place.load(c);
    place.store(hn::MulAdd(place.load(a), place.load(b), addend), out);
  });
}

float exponentiate(const float* x, float center, float* out, std::int64_t count) {
  // Compensated summation, since a vocabulary has many terms that are far below the sum.
  V total = hn::Zero(kTag);
  V excess = hn::Zero(kTag);
  for_each_place(count, [&](auto place) HWY_ATTR {
    const V power = place.padded(exp(place.load(x) - hn::Set(kTag, center)), 0);
    place.store(power, out);
    const V term = power - excess;
    const V next = total + term;
    excess = (next - total) - term;
    total = next;
  });
  return hn::ReduceSum(kTag, total);
}

}  // namespace
}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu::simd {

HWY_EXPORT(sum);
HWY_EXPORT(dot);
HWY_EXPORT(largest);
HWY_EXPORT(rescale);
HWY_EXPORT(add_scaled);
HWY_EXPORT(multiply_add);
HWY_EXPORT(exponentiate);

float sum(const float* x, std::int64_t count) { return HWY_DYNAMIC_DISPATCH(sum)(x, count); }

float dot(const float* a, const float* b, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(dot)(a, b, count);
}

float largest(const float* x, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(largest)(x, count);
}

void rescale(const float* x, float center, float scale, float* out, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(rescale)(x, center, scale, out, count);
}

void add_scaled(const float* x, float scale, float* out, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(add_scaled)(x, scale, out, count);
}

void multiply_add(const float* a, const float* b, const float* c, float* out, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(multiply_add)(a, b, c, out, count);
}

float exponentiate(const float* x, float center, float* out, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(exponentiate)(x, center, out, count);
}

}  // namespace weft::cpu::simd
#endif
