#include "models/layers/convolution.h"

#include <cmath>

#include "base/fail.h"
#include "models/limits.h"
#include "ops/common.h"
#include "ops/short_convolution.h"

namespace weft::models {

ShortConvolution::ShortConvolution(const Site& site, std::int64_t channels, std::int64_t taps) {
  require(taps >= 2 && taps <= limits::kTaps, "A model's convolutions must span from 2 to ",
          limits::kTaps, " tokens, not ", taps, '.');
  taps_ = site.parameters.add({.name = "weight",
                               .shape = {channels, 1, taps},
                               .deviation = 1 / std::sqrt(static_cast<float>(taps))});
  state_ = site.declare({State::Kind::Recurrent, {taps - 1, channels}});
}

Tensor ShortConvolution::operator()(const Tensor& x, const Flow& flow) const {
  const Tensor taps = squeeze(taps_.value(), 1);
  return flow.cache ? ops::short_convolution(x, taps, flow.recurrence(state_))
                    : ops::short_convolution(x, taps, flow.sequence_ids);
}

Layer make_layer(const Site& block, const GatedConvolutionSpec& spec) {
  const Site site = block.scope("conv");
  const std::int64_t width = site.config->width;
  const nn::Projections input = site.inputs({{"in_proj", 3 * width}});
  const ShortConvolution convolution(site.scope("conv"), width, spec.taps);
  const nn::Projections output = site.output("out_proj", width);
  return [=](const Tensor& x, Flow& flow) {
    const Tensors parts = split(input(x)[0], -1, {width, width, width});
    return output(parts[1] * convolution(ops::widen(parts[0]) * parts[2], flow))[0];
  };
}

}  // namespace weft::models
