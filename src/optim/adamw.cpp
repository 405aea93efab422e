#include <weft/ops.h>
#include <weft/optim.h>

#include <cmath>

#include "base/fail.h"
#include "optim/scalar.h"

namespace weft::optim {
namespace {

/// PyTorch adds this to the norm before it divides by it.
constexpr double kClipEpsilon = 1e-6;

void validate(const AdamWOptions& options) {
  for (const double beta : {options.beta1, options.beta2}) {
    require(beta >= 0 && beta < 1, "AdamW's betas must be at least 0 and below 1, not ", beta, '.');
  }
  // Without it, a weight that has had no gradient would divide zero by zero.
  require(std::isnormal(static_cast<float>(options.epsilon)) && options.epsilon > 0,
          "AdamW's epsilon must be a positive f32, not ", options.epsilon, '.');
  require(std::isfinite(options.weight_decay) && options.weight_decay >= 0,
          "The weight decay must be 0 or more, not ", options.weight_decay, '.');
  require(std::isfinite(options.clip) && options.clip >= 0,
          "The clipping norm must be positive, or 0 for none, not ", options.clip, '.');
}

Tensor global_norm(const Tensors& gradients) {
  Tensor squares;
  for (const Tensor& gradient : gradients) {
    const Tensor part = sum(square(gradient));
    squares = squares ? squares + part : part;
  }
  return sqrt(squares);
}

/// What the update of each element needs to know about the step.
struct StepScalars {
  Tensor applied;          ///< 0 or 1.
  Tensor gradient_factor;  ///< Unscales and clips.
  Tensor rate;
  Tensor mean_factor;  ///< The rate over the mean's bias correction.
  Tensor root_factor;  ///< Corrects the bias of the variance's root.
};

/// Makes the scalars views of one tensor. They are then computed once rather than per element, and
/// take one binding of the kernel that uses them.
StepScalars gather(Tensors scalars) {
  for (Tensor& scalar : scalars) scalar = reshape(cast(scalar, DType::F32), {1});
  const Tensors views = split(concatenate(scalars, 0), 0, {1, 1, 1, 1, 1});
  return {views[0], views[1], views[2], views[3], views[4]};
}

}  // namespace

AdamW::AdamW(const std::vector<Variable>& parameters, const AdamWOptions& options)
    : options_(options) {
  validate(options);
  require(!parameters.empty(), "AdamW needs at least one parameter to train.");
  std::vector<Variable> matrices;
  std::vector<Variable> vectors;
  for (const Variable& parameter : parameters) {
    const Tensor value = parameter.value();
    require(value.dtype() == DType::F32, "AdamW trains f32 parameters, not ", value.dtype(),
            "; hold them as f32, and use mixed precision for speed.");
    (value.rank() >= 2 ? matrices : vectors).push_back(parameter);
  }

  const Device device = parameters.front().value().device();
  const auto add_group = [&](const char* name, const std::vector<Variable>& members, double decay) {
    if (members.empty()) return;
    variables_.push_back(Variable::pack(members));
    const auto moment = [&] {
      return Variable(zeros(variables_.back().value().shape(), DType::F32, device));
    };
    groups_.push_back({name, decay, moment(), moment()});
  };
  add_group("matrices", matrices, options.weight_decay);
  add_group("vectors", vectors, 0);

  mean_weight_ = Variable(scalar(0.0F, device));
  variance_weight_ = Variable(scalar(0.0F, device));
  step_ = Variable(scalar<std::int32_t>(0, device));
  failed_step_ = Variable(scalar<std::int32_t>(0, device));
}

AdamW::Update AdamW::update(const Tensors& gradients, const Tensor& rate,
                            const std::optional<LossScale>& loss_scale) const {
  require(gradients.size() == variables_.size(), "AdamW takes one gradient for each of its ",
          variables_.size(), " variables(), not ", gradients.size(), '.');
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    require(gradients[i].shape() == variables_[i].value().shape(), "AdamW's gradient ", i,
            " has the shape ", gradients[i].shape(), "; take it with respect to variables().");
  }
  require(rate.rank() == 0 && rate.dtype() == DType::F32,
          "The learning rate must be an f32 scalar, not ", rate.dtype(), ' ', rate.shape(), '.');

  Tensor factor = loss_scale ? 1 / loss_scale->value() : full({}, 1, DType::F32, rate.device());
  const Tensor norm = global_norm(gradients) * factor;
  if (options_.clip > 0) factor = factor * minimum(options_.clip / (norm + kClipEpsilon), 1);

  const Tensor healthy = equal(failed_step_.value(), 0);
  const Tensor applied = logical_and(healthy, is_finite(norm));
  const Tensor fatal = loss_scale ? loss_scale->adjust(applied) : logical_not(applied);
  const Tensor step = step_.value() + cast(healthy, DType::I32);
  const Tensor failed_step = where(fatal, step, failed_step_.value());
  step_.assign(step);
  failed_step_.assign(failed_step);

  // The bias corrections 1 - βᵗ are the moving averages of a constant 1. Computed so, they lose no
  // digits to cancellation, and count only the steps that were applied.
  const Tensor mean_weight = mean_weight_.value() * options_.beta1 + (1 - options_.beta1);
  const Tensor variance_weight = variance_weight_.value() * options_.beta2 + (1 - options_.beta2);
  mean_weight_.assign(where(applied, mean_weight, mean_weight_.value()));
  variance_weight_.assign(where(applied, variance_weight, variance_weight_.value()));

  const StepScalars scalars =
      gather({applied, factor, rate, rate / mean_weight, rsqrt(variance_weight)});
  const auto assign = [&](const Variable& variable, const Tensor& value) {
    variable.assign(where(scalars.applied > 0, value, variable.value()));
  };
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    const Group& group = groups_[i];
    const Tensor g = gradients[i] * scalars.gradient_factor;
    const Tensor m = group.mean.value() * options_.beta1 + g * (1 - options_.beta1);
    const Tensor v = group.variance.value() * options_.beta2 + square(g) * (1 - options_.beta2);
    const Tensor move =
        scalars.mean_factor * m / (sqrt(v) * scalars.root_factor + options_.epsilon);
    const Tensor weights = variables_[i].value();
    assign(variables_[i], weights - (weights * scalars.rate * group.weight_decay + move));
    assign(group.mean, m);
    assign(group.variance, v);
  }
  return {norm, applied, failed_step};
}

State AdamW::state() const {
  State state{{"adamw.mean_weight", mean_weight_},
              {"adamw.variance_weight", variance_weight_},
              {"adamw.step", step_},
              {"adamw.failed_step", failed_step_}};
  for (const Group& group : groups_) {
    state.emplace(concat("adamw.", group.name, ".mean"), group.mean);
    state.emplace(concat("adamw.", group.name, ".variance"), group.variance);
  }
  return state;
}

}  // namespace weft::optim
