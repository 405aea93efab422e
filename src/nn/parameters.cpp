#include <weft/nn.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace weft::nn {
namespace {

std::uint32_t name_hash(const std::string& name) {
  std::uint32_t state = 0;
  for (const char c : name) state = hash<std::uint32_t>(state, static_cast<unsigned char>(c));
  return state;
}

bool can_join(const Weight& a, const Weight& b) {
  const Shape first = a.shape();
  const Shape second = b.shape();
  return a.block_type() == b.block_type() && a.data().dtype() == b.data().dtype() &&
         !first.empty() && !second.empty() &&
         std::equal(first.begin() + 1, first.end(), second.begin() + 1, second.end());
}

Variable joined(std::span<const Weight> weights) {
  if (weights.size() == 1) return Variable(weights[0].data());
  Tensors parts;
  for (const Weight& weight : weights) parts.push_back(weight.data());
  Variable whole(concatenate(parts, 0));
  // Left for later, the parts of every layer would be in memory beside the wholes.
  evaluate({whole.value()});
  return whole;
}

}  // namespace

Shape ParameterSpec::held_shape() const {
  return transposed ? Shape(shape.rbegin(), shape.rend()) : shape;
}

Weight Parameter::whole() const {
  if (!block_type) return variable.value();
  return QuantizedMatrix(variable.value(), *block_type, spec.held_shape()[1]);
}

Weight Parameter::value() const {
  return spec.shape.empty() ? whole() : whole().rows(first_row, first_row + spec.held_shape()[0]);
}

ParameterSource random_parameters(std::uint64_t seed, const Device& device) {
  return [key = random_key(seed, device), device](const ParameterSpec& spec) {
    if (spec.deviation == 0) return full(spec.held_shape(), spec.mean, DType::F32, device);
    // As data rather than as a constant, the counter lets parameters of one shape share a kernel.
    const Tensor counter = tensor(std::vector{name_hash(spec.name)}, {}, device);
    const Tensor value = normal(spec.shape, fold_key(key, counter)) * spec.deviation + spec.mean;
    return spec.transposed ? transpose(value) : value;
  };
}

struct Parameters::Shared {
  ParameterSource source;
  std::vector<Parameter> list;
  std::set<std::string> names;
};

Parameters::Parameters(ParameterSource source) : shared_(std::make_shared<Shared>()) {
  require(source != nullptr, "Parameters need a source, such as random_parameters(seed, device).");
  shared_->source = std::move(source);
}

Parameters Parameters::scope(std::string_view name) const {
  Parameters inner = *this;
  inner.prefix_ += concat(name, '.');
  return inner;
}

Weight Parameters::first_value(const ParameterSpec& spec) const {
  require(shared_->source != nullptr, "The parameter ", spec.name,
          " comes after its list was closed; declare it earlier.");
  require(!spec.transposed || spec.shape.size() == 2, "Only a matrix can be held transposed, but ",
          spec.name, " has the shape ", spec.shape, '.');
  require(shared_->names.insert(spec.name).second, "Two parameters are named ", spec.name,
          "; give each layer its own scope.");
  Weight value = shared_->source(spec);
  require(value.data() && value.shape() == spec.held_shape(), "The source of ", spec.name,
          " must give a tensor of shape ", spec.held_shape(), '.');
  return value;
}

Variable Parameters::add(ParameterSpec spec) const {
  const Parameter parameter = add_joined({std::move(spec)})[0];
  require(!parameter.block_type, "The parameter ", parameter.spec.name,
          " cannot be quantised; hold it as f16 or f32.");
  return parameter.variable;
}

std::vector<Parameter> Parameters::add_joined(std::vector<ParameterSpec> specs) const {
  std::vector<Weight> values;
  for (ParameterSpec& spec : specs) {
    spec.name.insert(0, prefix_);
    values.push_back(first_value(spec));
  }
  std::vector<Parameter> added;
  while (added.size() < specs.size()) {
    const std::size_t first = added.size();
    std::size_t end = first + 1;
    while (end < specs.size() && can_join(values[first], values[end])) ++end;
    const Variable variable = joined(std::span(values).subspan(first, end - first));
    std::int64_t row = 0;
    for (std::size_t i = first; i < end; ++i) {
      if (i > first) row += values[i - 1].shape()[0];
      added.push_back({specs[i], variable, row, values[i].block_type()});
    }
  }
  shared_->list.insert(shared_->list.end(), added.begin(), added.end());
  return added;
}

void Parameters::close() { shared_->source = nullptr; }

const std::vector<Parameter>& Parameters::list() const { return shared_->list; }

std::vector<Variable> Parameters::variables() const {
  std::vector<Variable> variables;
  for (const Parameter& parameter : list()) {
    if (parameter.first_row == 0) variables.push_back(parameter.variable);
  }
  return variables;
}

}  // namespace weft::nn
