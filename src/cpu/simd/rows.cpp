#include "cpu/simd/rows.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/math.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {
namespace {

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

/// Folds a row into four vectors in turn, since each step must wait for the one before it.
template <class Step, class Join>
HWY_INLINE V fold(std::int64_t count, float neutral, const Step& step, const Join& join) {
  std::array<V, 4> parts;
  WEFT_UNROLLED for (V& part : parts) part = hn::Set(kTag, neutral);
  std::int64_t i = 0;
  while (i + 4 * kLanes <= count) {
    WEFT_UNROLLED for (V& part : parts) {
      part = step(part, Place<false>{i});
      i += kLanes;
    }
  }
  V all = join(join(parts[0], parts[1]), join(parts[2], parts[3]));
  for (; i + kLanes <= count; i += kLanes) all = step(all, Place<false>{i});
  return i < count ? step(all, Place<true>{i, count - i}) : all;
}

template <class Step>
HWY_INLINE float add_up(std::int64_t count, const Step& step) {
  return hn::ReduceSum(kTag, fold(count, 0, step, [](V a, V b) HWY_ATTR { return a + b; }));
}

float sum(const float* x, std::int64_t count) {
  return add_up(count, [=](V total, auto place) HWY_ATTR { return total + place.load(x); });
}

float dot(const float* a, const float* b, std::int64_t count) {
  return add_up(count, [=](V total, auto place)
                           HWY_ATTR { return hn::MulAdd(place.load(a), place.load(b), total); });
}

float largest(const float* x, std::int64_t count) {
  const auto step = [=](V best, auto place)
                        HWY_ATTR { return hn::Max(best, place.padded(place.load(x), -INFINITY)); };
  return hn::ReduceMax(
      kTag, fold(count, -INFINITY, step, [](V a, V b) HWY_ATTR { return hn::Max(a, b); }));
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
  // Short stretches are summed apart, since a vocabulary has many terms that are far below the sum.
  constexpr std::int64_t kStretch = 32 * kLanes;
  double total = 0;
  for (std::int64_t first = 0; first < count; first += kStretch) {
    V sum = hn::Zero(kTag);
    for_each_place(std::min(kStretch, count - first), [&](auto place) HWY_ATTR {
      const V power = place.padded(quick_exp(place.load(x + first) - hn::Set(kTag, center)), 0);
      place.store(power, out + first);
      sum += power;
    });
    total += hn::ReduceSum(kTag, sum);
  }
  return static_cast<float>(total);
}

void rotate(float* x, const float* rotation, std::int64_t half) {
  for_each_place(half, [=](auto place) HWY_ATTR {
    const V first = place.load(x);
    const V second = place.load(x + half);
    const V cosine = place.load(rotation);
    const V sine = place.load(rotation + half);
    place.store(hn::NegMulAdd(second, sine, first * cosine), x);
    place.store(hn::MulAdd(first, sine, second * cosine), x + half);
  });
}

// One pass reads a row for both k and q, since the write adds just (k · q) times itself to the
// output.
void delta_step(const DeltaToken& token, float* state, float* values, std::int64_t rows) {
  const float overlap = HWY_NAMESPACE::dot(token.k, token.q, token.size);
  for (std::int64_t i = 0; i < rows; ++i, state += token.size) {
    V for_key = hn::Zero(kTag);
    V for_query = hn::Zero(kTag);
    for_each_place(token.size, [&](auto place) HWY_ATTR {
      for_key = hn::MulAdd(place.load(state), place.load(token.k), for_key);
      for_query = hn::MulAdd(place.load(state), place.load(token.q), for_query);
    });
    const float write = token.beta * (values[i] - (token.decay * hn::ReduceSum(kTag, for_key)));
    values[i] = (token.decay * hn::ReduceSum(kTag, for_query)) + (overlap * write);
    const V decay = hn::Set(kTag, token.decay);
    for_each_place(token.size, [&](auto place) HWY_ATTR {
      place.store(hn::MulAdd(place.load(token.k), hn::Set(kTag, write), place.load(state) * decay),
                  state);
    });
  }
}

void temper(float* x, float temperature, std::int64_t count) {
  for_each_place(count, [=](auto place) HWY_ATTR {
    const V z = place.load(x) / hn::Set(kTag, temperature);
    place.store(hn::IfThenElse(hn::IsNaN(z), hn::Set(kTag, -INFINITY), z), x);
  });
}

// The noise is -ln(-ln u) ≤ -ln(1 - u), so it beats the bar only if 1 - u ≤ exp(z - bar).
std::int64_t find_contender(const float* z, Range tokens, std::uint32_t key, float bar) {
  constexpr float kMargin = 0.01F;  // Far above the rounding of either side.
  const hn::RebindToUnsigned<decltype(kTag)> words;
  const hn::RebindToSigned<decltype(kTag)> integers;
  std::int64_t i = tokens.begin;
  for (; i + kLanes <= tokens.end; i += kLanes) {
    const auto draws = hash_lanes(hn::Set(words, key), hn::Iota(words, i));
    const auto steps = hn::BitCast(integers, hn::ShiftRight<kUniformShift>(hn::Not(draws)));
    const V rest = hn::ConvertTo(kTag, steps) * hn::Set(kTag, kUniformStep);
    const V lead = hn::LoadU(kTag, z + i) - hn::Set(kTag, bar) + hn::Set(kTag, kMargin);
    const auto wins = rest <= quick_exp(hn::Min(lead, hn::Zero(kTag)));
    if (!hn::AllFalse(kTag, wins)) return i + static_cast<int>(hn::FindKnownFirstTrue(kTag, wins));
  }
  return i;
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
HWY_EXPORT(rotate);
HWY_EXPORT(delta_step);
HWY_EXPORT(temper);
HWY_EXPORT(find_contender);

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

void rotate(float* x, const float* rotation, std::int64_t half) {
  HWY_DYNAMIC_DISPATCH(rotate)(x, rotation, half);
}

void delta_step(const DeltaToken& token, float* state, float* values, std::int64_t rows) {
  HWY_DYNAMIC_DISPATCH(delta_step)(token, state, values, rows);
}

void temper(float* x, float temperature, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(temper)(x, temperature, count);
}

std::int64_t find_contender(const float* z, Range tokens, std::uint32_t key, float bar) {
  return HWY_DYNAMIC_DISPATCH(find_contender)(z, tokens, key, bar);
}

}  // namespace weft::cpu::simd
#endif
