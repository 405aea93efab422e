#include "quant/grid.h"

#include <algorithm>

#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/grid.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weft::quant::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, Trials::kCount> kTag;
constexpr hn::RebindToSigned<decltype(kTag)> kIntegers;
constexpr int kLanes = hn::MaxLanes(kTag);
using V = hn::Vec<decltype(kTag)>;

constexpr float kNextToNothing = 1e-30F;

/// a / b, or 0 where b is next to nothing.
HWY_INLINE V quotient(V a, V b) {
  return hn::IfThenElseZero(hn::Gt(hn::Abs(b), hn::Set(kTag, kNextToNothing)), hn::Div(a, b));
}

/// One grid to a lane.
struct Grids {
  HWY_INLINE Grids(V scale, V offset, Levels levels)
      : scale(scale),
        offset(offset),
        inverse(quotient(hn::Set(kTag, 1), scale)),
        low(hn::Set(kTag, static_cast<float>(levels.low))),
        high(hn::Set(kTag, static_cast<float>(levels.high))) {}

  /// The nearest level to a weight that lies this far above the offset. A tie goes up.
  [[nodiscard]] HWY_INLINE V level(V above) const {
    const V exact = hn::Clamp(hn::Mul(above, inverse), low, high);
    // Counted from the lowest level, it is positive, so the conversion rounds it down.
    const V raised = hn::Add(exact, hn::Sub(hn::Set(kTag, 0.5F), low));
    return hn::Add(hn::ConvertTo(kTag, hn::ConvertInRangeTo(kIntegers, raised)), low);
  }

  V scale, offset, inverse, low, high;
};

/// The error in a weight w has the importance 1 + emphasis · w². A plain fit clips the largest
/// weights, which a model misses most; much more emphasis would raise the squared error.
float emphasis_of(std::span<const float> weights) {
  constexpr float kAtMeanSquare = 0.3F;
  float squares = kNextToNothing;
  for (const float weight : weights) squares += weight * weight;
  return kAtMeanSquare * static_cast<float>(weights.size()) / squares;
}

/// Sums over the weights of 1, their levels l and their residuals r, each times its importance.
struct Sums {
  V n, l, ll, r, rl, rr;
};

HWY_INLINE Sums sums_of(std::span<const float> weights, float emphasis, const Grids& grids) {
  const V zero = hn::Zero(kTag);
  Sums sums{zero, zero, zero, zero, zero, zero};
  for (const float weight : weights) {
    const V above = hn::Sub(hn::Set(kTag, weight), grids.offset);
    const V l = grids.level(above);
    const V r = hn::NegMulAdd(l, grids.scale, above);
    const V importance = hn::Set(kTag, 1 + (emphasis * weight * weight));
    const V il = hn::Mul(importance, l);
    const V ir = hn::Mul(importance, r);
    sums = {hn::Add(sums.n, importance), hn::Add(sums.l, il),        hn::MulAdd(il, l, sums.ll),
            hn::Add(sums.r, ir),         hn::MulAdd(ir, l, sums.rl), hn::MulAdd(ir, r, sums.rr)};
  }
  return sums;
}

/// What a least-squares fit of the residuals adds to each grid.
struct Steps {
  V scale, offset;
};

HWY_INLINE Steps steps_of(const Sums& sums, const Grids& grids, Refit refit) {
  const V zero = hn::Zero(kTag);
  if (refit == Refit::Nothing) return {zero, zero};
  const V scale_alone = quotient(sums.rl, sums.ll);
  if (refit == Refit::Scale) return {scale_alone, zero};

  const V n = sums.n;
  const V scale = quotient(hn::MulSub(n, sums.rl, hn::Mul(sums.l, sums.r)),
                           hn::MulSub(n, sums.ll, hn::Mul(sums.l, sums.l)));
  const V offset = hn::Div(hn::NegMulAdd(scale, sums.l, sums.r), n);
  const auto is_allowed = hn::Le(hn::Add(grids.offset, offset), zero);
  return {hn::IfThenElse(is_allowed, scale, scale_alone), hn::IfThenElseZero(is_allowed, offset)};
}

Choice best_grid(std::span<const float> weights, Levels levels, const Trials& trials, Refit refit) {
  const float emphasis = emphasis_of(weights);
  Trials fitted;
  std::array<float, Trials::kCount> errors;
  for (int i = 0; i < Trials::kCount; i += kLanes) {
    const Grids grids(hn::LoadU(kTag, &trials.scales[i]), hn::LoadU(kTag, &trials.offsets[i]),
                      levels);
    const Sums sums = sums_of(weights, emphasis, grids);
    const Steps steps = steps_of(sums, grids, refit);
    const V gain = hn::MulAdd(steps.scale, sums.rl, hn::Mul(steps.offset, sums.r));
    hn::StoreU(hn::Add(grids.scale, steps.scale), kTag, &fitted.scales[i]);
    hn::StoreU(hn::Add(grids.offset, steps.offset), kTag, &fitted.offsets[i]);
    hn::StoreU(hn::Sub(sums.rr, gain), kTag, &errors[i]);
  }
  const auto best =
      static_cast<int>(std::min_element(errors.begin(), errors.end()) - errors.begin());
  return {best, {fitted.scales[best], fitted.offsets[best]}};
}

void round_to_grid(std::span<const float> weights, Levels levels, Grid grid, int zero,
                   std::uint8_t* codes) {
  const hn::Rebind<std::uint8_t, decltype(kTag)> bytes;
  const Grids grids(hn::Set(kTag, grid.scale), hn::Set(kTag, grid.offset), levels);
  for (std::size_t i = 0; i < weights.size(); i += kLanes) {
    const V level = grids.level(hn::Sub(hn::LoadU(kTag, &weights[i]), grids.offset));
    const auto code = hn::Add(hn::ConvertTo(kIntegers, level), hn::Set(kIntegers, zero));
    hn::StoreU(hn::DemoteTo(bytes, code), bytes, codes + i);
  }
}

}  // namespace
}  // namespace weft::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::quant {

HWY_EXPORT(best_grid);
HWY_EXPORT(round_to_grid);

Choice best_grid(std::span<const float> weights, Levels levels, const Trials& trials, Refit refit) {
  return HWY_DYNAMIC_DISPATCH(best_grid)(weights, levels, trials, refit);
}

void round_to_grid(std::span<const float> weights, Levels levels, Grid grid, int zero,
                   std::uint8_t* codes) {
  HWY_DYNAMIC_DISPATCH(round_to_grid)(weights, levels, grid, zero, codes);
}

}  // namespace weft::quant
#endif
