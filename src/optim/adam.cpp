#include <weft/ops.h>

#include <cmath>

#include "base/fail.h"
#include "optim/group.h"
#include "optim/scalar.h"

namespace weft::optim {
namespace {

/// Adam with either kind of weight decay.
struct AdamUpdate {
  struct Moments {
    Flat flat;
    Variable mean;
    Variable variance;
  };

  void operator()(const Tensors& gradients, const Step& whole) const {
    // The bias corrections 1 - βᵗ are the moving averages of a constant 1. Computed so, they lose
    // no digits to cancellation, and count only the steps that were applied.
    const Tensor mean_total = mean_weight.value() * rule.beta1 + (1 - rule.beta1);
    const Tensor variance_total = variance_weight.value() * rule.beta2 + (1 - rule.beta2);
    whole.assign(mean_weight, mean_total);
    whole.assign(variance_weight, variance_total);

    Tensor mean_factor = whole.rate / mean_total;
    Tensor root_factor = rsqrt(variance_total);
    const Step step = whole.gathered({&mean_factor, &root_factor});
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const auto& [flat, mean, variance] = parts[i];
      const double decay = flat.decays ? rule.weight_decay : 0;
      const Tensor weights = flat.variable.value();
      Tensor g = gradients[i] * step.gradient_factor;
      if (!is_decoupled) g = g + weights * decay;
      const Tensor m = mean.value() * rule.beta1 + g * (1 - rule.beta1);
      const Tensor v = variance.value() * rule.beta2 + square(g) * (1 - rule.beta2);
      Tensor move = mean_factor * m / (sqrt(v) * root_factor + rule.epsilon);
      if (is_decoupled) move = weights * step.rate * decay + move;
      step.assign(flat.variable, weights - move);
      step.assign(mean, m);
      step.assign(variance, v);
    }
  }

  AdamW rule;
  bool is_decoupled = false;
  Variable mean_weight{};
  Variable variance_weight{};
  std::vector<Moments> parts{};
};

std::vector<Group> adam_groups(const std::vector<Variable>& parameters, AdamUpdate update) {
  const AdamW& rule = update.rule;
  for (const double beta : {rule.beta1, rule.beta2}) require_decay_rate("betas", beta);
  // Without it, a weight that has had no gradient would divide zero by zero.
  require(std::isnormal(static_cast<float>(rule.epsilon)) && rule.epsilon > 0,
          "Adam's epsilon must be a positive f32, not ", rule.epsilon, '.');
  require_weight_decay(rule.weight_decay);
  if (parameters.empty()) return {};

  Group group;
  const std::string prefix = update.is_decoupled ? "adamw." : "adam.";
  for (const Flat& flat : pack_by_rank(parameters)) {
    group.variables.push_back(flat.variable);
    update.parts.push_back(
        {flat, add_moment(group.state, concat(prefix, flat.name, ".mean"), flat.variable),
         add_moment(group.state, concat(prefix, flat.name, ".variance"), flat.variable)});
  }
  const Device device = parameters.front().value().device();
  update.mean_weight = group.state[prefix + "mean_weight"] = Variable(scalar(0.0F, device));
  update.variance_weight = group.state[prefix + "variance_weight"] = Variable(scalar(0.0F, device));
  group.update = std::move(update);
  return {std::move(group)};
}

}  // namespace

std::vector<Group> groups_for(const std::vector<Variable>& parameters, const AdamW& rule) {
  return adam_groups(parameters, {.rule = rule, .is_decoupled = true});
}

std::vector<Group> groups_for(const std::vector<Variable>& parameters, const Adam& rule) {
  return adam_groups(parameters,
                     {.rule = {rule.beta1, rule.beta2, rule.epsilon, rule.weight_decay}});
}

}  // namespace weft::optim
