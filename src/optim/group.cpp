#include "optim/group.h"

#include <weft/ops.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace weft::optim {
namespace {

constexpr const char* kMatrices = "matrices";
constexpr const char* kVectors = "vectors";

bool decays(const Variable& parameter) { return parameter.value().rank() >= 2; }

}  // namespace

void Step::assign(const Variable& variable, const Tensor& value) const {
  variable.assign(where(applied, value, variable.value()));
}

Step Step::gathered(const std::vector<Tensor*>& others) const {
  Step step = *this;
  std::vector<Tensor*> scalars{&step.applied, &step.gradient_factor, &step.rate};
  scalars.insert(scalars.end(), others.begin(), others.end());

  Tensors parts;
  for (const Tensor* scalar : scalars) parts.push_back(reshape(cast(*scalar, DType::F32), {1}));
  const Tensors views = split(concatenate(parts, 0), 0, std::vector<std::int64_t>(parts.size(), 1));
  for (std::size_t i = 0; i < views.size(); ++i) *scalars[i] = views[i];
  step.applied = step.applied > 0;
  return step;
}

bool is_orthogonalized(const Variable& parameter, const Muon& rule) {
  const Tensor value = parameter.value();
  return value.rank() == 2 && value.count() > 0 && std::ranges::count(rule.exempt, parameter) == 0;
}

std::string flat_name(const Variable& parameter, const Rule& rule) {
  if (const Muon* muon = std::get_if<Muon>(&rule); muon && is_orthogonalized(parameter, *muon)) {
    const Tensor value = parameter.value();
    return concat(value.size(0), 'x', value.size(1));
  }
  return decays(parameter) ? kMatrices : kVectors;
}

std::vector<Flat> pack_by_rank(const std::vector<Variable>& parameters) {
  std::vector<Variable> matrices;
  std::vector<Variable> vectors;
  for (const Variable& parameter : parameters) {
    (decays(parameter) ? matrices : vectors).push_back(parameter);
  }
  std::vector<Flat> flats;
  if (!matrices.empty()) flats.push_back({kMatrices, Variable::pack(matrices), true});
  if (!vectors.empty()) flats.push_back({kVectors, Variable::pack(vectors), false});
  return flats;
}

Variable add_moment(State& state, const std::string& name, const Variable& variable) {
  const Tensor like = variable.value();
  return state[name] = Variable(zeros(like.shape(), DType::F32, like.device()));
}

void require_decay_rate(const char* name, double value) {
  require(value >= 0 && value < 1, "The ", name, " must be at least 0 and below 1, not ", value,
          '.');
}

void require_weight_decay(double value) {
  require(std::isfinite(value) && value >= 0, "The weight decay must be 0 or more, not ", value,
          '.');
}

}  // namespace weft::optim
