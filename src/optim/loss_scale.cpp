#include <weft/ops.h>
#include <weft/optim.h>

#include "base/fail.h"
#include "optim/scalar.h"

namespace weft::optim {
namespace {

/// A loss whose gradient vanishes never overflows, and would otherwise grow the scale to infinity.
constexpr float kLargestScale = 0x1p30F;

}  // namespace

LossScale::LossScale(const Device& device, const LossScaleOptions& options)
    : options_(options),
      scale_(scalar(options.initial, device)),
      good_steps_(scalar<std::int32_t>(0, device)) {
  require(
      options.minimum > 0 && options.minimum <= options.initial && options.initial <= kLargestScale,
      "A loss scale needs 0 < minimum <= initial <= 2^30, not a minimum of ", options.minimum,
      " and an initial value of ", options.initial, '.');
  require(options.growth_interval > 0, "A loss scale's growth interval must be positive, not ",
          options.growth_interval, '.');
}

Tensor LossScale::adjust(const Tensor& finite) const {
  const Tensor scale = scale_.value();
  const Tensor run = where(finite, good_steps_.value() + 1, 0);
  const Tensor grows = run >= options_.growth_interval;
  const Tensor grown = where(grows, minimum(scale * 2, kLargestScale), scale);
  scale_.assign(where(finite, grown, maximum(scale * 0.5, options_.minimum)));
  good_steps_.assign(where(grows, 0, run));
  return logical_and(logical_not(finite), scale <= options_.minimum);
}

State LossScale::state() const {
  return {{"loss_scale.value", scale_}, {"loss_scale.good_steps", good_steps_}};
}

}  // namespace weft::optim
