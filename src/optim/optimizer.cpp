#include <weft/ops.h>
#include <weft/optim.h>

#include <cmath>

#include "base/fail.h"
#include "optim/group.h"
#include "optim/scalar.h"

namespace weft::optim {
namespace {

/// PyTorch adds this to the norm before it divides by it.
constexpr double kClipEpsilon = 1e-6;

Tensor global_norm(const Tensors& gradients) {
  Tensor squares;
  for (const Tensor& gradient : gradients) {
    const Tensor part = sum(square(gradient));
    squares = squares.defined() ? squares + part : part;
  }
  return sqrt(squares);
}

}  // namespace

struct Optimizer::Contents {
  double clip = 0;
  std::vector<Group> groups;
  std::vector<Variable> variables;
  Variable step;
  Variable failed_step;
};

Optimizer::Optimizer(const std::vector<Variable>& parameters, const Rule& rule, double clip) {
  require(std::isfinite(clip) && clip >= 0,
          "The clipping norm must be positive, or 0 for none, not ", clip, '.');
  require(!parameters.empty(), "An optimiser needs at least one parameter to train.");
  for (const Variable& parameter : parameters) {
    const DType dtype = parameter.value().dtype();
    require(dtype == DType::F32, "An optimiser trains f32 parameters, not ", dtype,
            "; hold them as f32, and use mixed precision for speed.");
  }

  const auto contents = std::make_shared<Contents>();
  contents->clip = clip;
  contents->groups = std::visit([&](const auto& r) { return groups_for(parameters, r); }, rule);
  for (const Group& group : contents->groups) {
    for (const Variable& flat : group.variables) contents->variables.push_back(flat);
  }
  const Device device = parameters.front().value().device();
  contents->step = Variable(scalar<std::int32_t>(0, device));
  contents->failed_step = Variable(scalar<std::int32_t>(0, device));
  contents_ = contents;
}

const std::vector<Variable>& Optimizer::variables() const { return contents_->variables; }

Optimizer::Update Optimizer::update(const Tensors& gradients, const Tensor& rate,
                                    const std::optional<LossScale>& loss_scale) const {
  const Contents& self = *contents_;
  require(gradients.size() == self.variables.size(),
          "An optimiser takes one gradient for each of its ", self.variables.size(),
          " variables(), not ", gradients.size(), '.');
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    require(gradients[i].shape() == self.variables[i].value().shape(), "The optimiser's gradient ",
            i, " has the shape ", gradients[i].shape(), "; take it with respect to variables().");
  }
  require(rate.rank() == 0 && rate.dtype() == DType::F32,
          "The learning rate must be an f32 scalar, not ", rate.dtype(), ' ', rate.shape(), '.');

  Tensor factor = loss_scale ? 1 / loss_scale->value() : full({}, 1, DType::F32, rate.device());
  const Tensor norm = global_norm(gradients) * factor;
  if (self.clip > 0) factor = factor * minimum(self.clip / (norm + kClipEpsilon), 1);

  const Tensor applied = is_finite(norm);
  const Tensor fails = loss_scale ? loss_scale->adjust(applied) : logical_not(applied);
  const Tensor step = self.step.value() + 1;
  const Tensor failed_before = self.failed_step.value();
  const Tensor failed_step = where(fails & (failed_before == 0), step, failed_before);
  self.step.assign(step);
  self.failed_step.assign(failed_step);

  auto next = gradients.begin();
  for (const Group& group : self.groups) {
    const Tensors own(next, next + std::ssize(group.variables));
    next += std::ssize(own);
    group.update(own, {applied, factor, rate});
  }
  return {norm, applied, failed_step};
}

State Optimizer::state() const {
  State state{{"step", contents_->step}, {"failed_step", contents_->failed_step}};
  for (const Group& group : contents_->groups) state.insert(group.state.begin(), group.state.end());
  return state;
}

}  // namespace weft::optim
