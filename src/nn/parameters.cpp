#include <weft/nn.h>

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

Shape held_shape(const ParameterSpec& spec) {
  return spec.transposed ? Shape(spec.shape.rbegin(), spec.shape.rend()) : spec.shape;
}

}  // namespace

ParameterSource random_parameters(std::uint64_t seed, const Device& device) {
  return [key = random_key(seed, device), device](const ParameterSpec& spec) {
    if (spec.deviation == 0) return full(held_shape(spec), spec.mean, DType::F32, device);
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

Variable Parameters::add(ParameterSpec spec) const {
  spec.name.insert(0, prefix_);
  require(shared_->source != nullptr, "The parameter ", spec.name,
          " comes after its list was closed; declare it earlier.");
  require(!shared_->names.contains(spec.name), "Two parameters are named ", spec.name,
          "; give each layer its own scope.");
  require(!spec.transposed || spec.shape.size() == 2, "Only a matrix can be held transposed, but ",
          spec.name, " has the shape ", spec.shape, '.');
  const Tensor value = shared_->source(spec);
  require(value && value.shape() == held_shape(spec), "The source of ", spec.name,
          " must give a tensor of shape ", held_shape(spec), '.');

  Variable variable(value);
  shared_->names.insert(spec.name);
  shared_->list.push_back({std::move(spec), variable});
  return variable;
}

void Parameters::close() { shared_->source = nullptr; }

const std::vector<Parameter>& Parameters::list() const { return shared_->list; }

std::vector<Variable> Parameters::variables() const {
  std::vector<Variable> variables;
  variables.reserve(list().size());
  for (const Parameter& parameter : list()) variables.push_back(parameter.variable);
  return variables;
}

}  // namespace weft::nn
