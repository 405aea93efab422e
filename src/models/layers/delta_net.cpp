#include "models/layers/delta_net.h"

#include "base/fail.h"
#include "models/layers/convolution.h"
#include "models/limits.h"
#include "ops/common.h"
#include "ops/delta_rule.h"

namespace weft::models {
namespace {

/// A decay of e⁻⁴⁰ leaves nothing of the state that f32 could show. A stronger one would cost the
/// running sums of the decays their digits.
constexpr double kForgetAll = -40;

class DeltaNet {
 public:
  DeltaNet(const Site& site, const DeltaNetSpec& spec)
      : spec_(spec),
        inputs_(site.inputs({{"in_proj_qkv", spec.channels()},
                             {"in_proj_z", spec.values_width()},
                             {"in_proj_b", spec.value_heads},
                             {"in_proj_a", spec.value_heads}})),
        convolution_(site.scope("conv1d"), spec.channels(), spec.taps),
        log_rates_(
            site.parameters.add({.name = "A_log", .shape = {spec.value_heads}, .deviation = 1})),
        step_bias_(site.parameters.add({.name = "dt_bias", .shape = {spec.value_heads}})),
        norm_(site.parameters.scope("norm"), spec.value_size, site.config->norm_epsilon, false),
        output_(site.output("out_proj", spec.values_width())),
        state_(site.declare(
            {State::Kind::Recurrent, {spec.value_heads, spec.value_size, spec.key_size}})) {}

  Tensor operator()(const Tensor& x, Flow& flow) const {
    const Tensors inputs = inputs_(x);
    const auto in_heads = [&](const Tensor& all, std::int64_t size) {
      return reshape(all, {x.size(0), x.size(1), -1, size});
    };
    const Tensor beta = sigmoid(ops::widen(inputs[2]));
    Tensor log_decay = -exp(log_rates_.value()) * softplus(inputs[3] + step_bias_.value());
    if (const Tensor& ids = flow.sequence_ids; ids.defined()) {
      const Tensor previous =
          concatenate({slice(ids, 1, 0, 1), slice(ids, 1, 0, ids.size(1) - 1)}, 1);
      log_decay = where(unsqueeze(equal(ids, previous), 2), log_decay, kForgetAll);
    }
    const Tensors qkv = split(silu(convolution_(inputs[0], flow)), 2,
                              {spec_.keys_width(), spec_.keys_width(), spec_.values_width()});
    const Tensor read =
        ops::delta_rule({in_heads(qkv[0], spec_.key_size), in_heads(qkv[1], spec_.key_size),
                         in_heads(qkv[2], spec_.value_size), log_decay, beta},
                        flow.cache ? std::optional(flow.recurrence(state_)) : std::nullopt);
    return output_(flatten(norm_(read), 2) * silu(ops::widen(inputs[1])))[0];
  }

 private:
  DeltaNetSpec spec_;
  nn::Projections inputs_;  ///< q, k and v; the output's gate; and the logits of β and of the step.
  ShortConvolution convolution_;
  Variable log_rates_;
  Variable step_bias_;
  Norm norm_;
  nn::Projections output_;
  std::size_t state_;
};

}  // namespace

Layer make_layer(const Site& block, const DeltaNetSpec& spec) {
  require_size("number of linear key heads", spec.key_heads, limits::kHeads);
  require_size("number of linear value heads", spec.value_heads, limits::kHeads);
  require_size("linear key size", spec.key_size, limits::kHeadSize);
  require_size("linear value size", spec.value_size, limits::kHeadSize);
  require(spec.value_heads % spec.key_heads == 0, "A model's ", spec.value_heads,
          " linear value heads must be a multiple of its ", spec.key_heads, " linear key heads.");
  return DeltaNet(block.scope("linear_attn"), spec);
}

}  // namespace weft::models
