#include <weft/nn.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "nn/low_rank.h"
#include "nn/pattern.h"

namespace weft::nn {
namespace {

/// A weight without rows stays alone, so that only the first in a variable begins at row 0.
bool can_join(const Weight& a, const Weight& b) {
  const Shape first = a.shape();
  const Shape second = b.shape();
  return a.block_type() == b.block_type() && a.columns() == b.columns() &&
         a.data().dtype() == b.data().dtype() && !first.empty() && !second.empty() &&
         first[0] > 0 && second[0] > 0 &&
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

/// Changes nothing unless all that match can change.
void set_frozen(std::vector<Parameter>& list, std::string_view pattern, bool frozen) {
  std::vector<Parameter> changed = list;
  bool found = false;
  for (Parameter& parameter : changed) {
    if (!matches(pattern, parameter.spec.name)) continue;
    found = true;
    parameter.frozen =
        frozen || parameter.block_type || parameter.spec.role == ParameterRole::Buffer;
  }
  require(found, "No parameter matches \"", pattern, "\"; give whole parts of a name",
          list.empty() ? "" : concat(" such as ", list.back().spec.name), ", or use *.");
  for (std::size_t i = 1; i < changed.size(); ++i) {
    require(changed[i].first_row == 0 || changed[i].frozen == changed[i - 1].frozen,
            changed[i - 1].spec.name, " and ", changed[i].spec.name,
            " are held as one matrix, so \"", pattern, "\" must match both or neither.");
  }
  list = std::move(changed);
}

void require_targets_found(const Parameters& parameters, const LoraConfig& config) {
  const std::vector<std::string> layers = adapted_layers(parameters);
  for (const std::string& target : config.targets) {
    if (std::ranges::any_of(layers,
                            [&](const auto& layer) { return names_layer(target, layer); })) {
      continue;
    }
    // The last matrices belong to a block, unless they are the head.
    std::string example;
    for (const Parameter& parameter : parameters.list()) {
      const std::string& name = parameter.spec.name;
      if (!parameter.frozen || parameter.spec.shape.size() != 2) continue;
      if (example.empty() || std::ranges::count(name, '.') > 1) example = name;
    }
    fail(ErrorKind::InvalidArgument, "LoRA's target \"", target,
         "\" matches no linear layer; give whole parts of a name such as ",
         example.substr(0, example.rfind('.')), '.');
  }
  require(!layers.empty() || !config.copies.empty(),
          "LoRA found no layer to adapt; build a Linear in the adapted list.");
}

}  // namespace

Shape ParameterSpec::held_shape() const {
  return transposed ? Shape(shape.rbegin(), shape.rend()) : shape;
}

Weight Parameter::whole() const {
  Tensor data = variable.value();
  if (!block_type) return data;
  require(spec.shape.size() >= 2, "Only a matrix can be quantised, but ", spec.name,
          " has the shape ", spec.shape, '.');
  return {QuantizedMatrix(std::move(data), *block_type, spec.held_shape().back()), columns};
}

Weight Parameter::value() const {
  const bool is_stack = block_type && spec.shape.size() > 2;
  return spec.shape.empty() || is_stack ? whole()
                                        : whole().rows(first_row, first_row + spec.held_shape()[0]);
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
  std::optional<LoraConfig> lora;
  bool has_values = true;
  /// The parameters of the list that this one adapts, until they are declared again.
  std::map<std::string, Parameter> inherited;

  /// Moves one of those into the list.
  Parameter inherit(const ParameterSpec& spec) {
    auto entry = inherited.extract(spec.name);
    require(entry && entry.mapped().spec.shape == spec.shape &&
                entry.mapped().spec.transposed == spec.transposed,
            "The parameter ", spec.name,
            " differs from the one that is adapted; build the same "
            "layers in both lists.");
    names.insert(spec.name);
    entry.mapped().frozen = true;
    return list.emplace_back(std::move(entry.mapped()));
  }
};

Parameters::Parameters(ParameterSource source) : shared_(std::make_shared<Shared>()) {
  require(source != nullptr, "Parameters need a source, such as random_parameters(seed, device).");
  shared_->source = std::move(source);
}

Parameters Parameters::without_values() {
  Parameters list;
  list.shared_ = std::make_shared<Shared>();
  list.shared_->has_values = false;
  return list;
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
  Shape shape = spec.held_shape();
  if (value.block_type() && shape.size() > 2)
    shape = {element_count(shape) / shape.back(), shape.back()};
  require(value.data().defined() && value.shape() == shape, "The source of ", spec.name,
          " must give a tensor of shape ", shape, '.');
  return value;
}

Variable Parameters::add(ParameterSpec spec) const {
  const Parameter parameter = add_joined({std::move(spec)})[0];
  require(!parameter.block_type, "The parameter ", parameter.spec.name,
          " cannot be quantised; hold it as a float.");
  return parameter.variable;
}

std::vector<Parameter> Parameters::add_joined(std::vector<ParameterSpec> specs) const {
  for (ParameterSpec& spec : specs) spec.name.insert(0, prefix_);
  std::vector<Parameter> added;
  if (!shared_->has_values) {
    for (ParameterSpec& spec : specs)
      added.push_back(shared_->list.emplace_back(Parameter{std::move(spec), {}}));
    return added;
  }
  const auto is_copied = [&](const ParameterSpec& spec) {
    return lora() && lora()->copies.contains(spec.name);
  };
  if (!specs.empty() && shared_->inherited.contains(specs[0].name)) {
    for (const ParameterSpec& spec : specs) added.push_back(shared_->inherit(spec));
  }
  if (const auto copied = std::ranges::find_if(specs, is_copied); copied != specs.end()) {
    require(specs.size() == 1, copied->name, " is held as one matrix with its neighbours, so an ",
            "adapter cannot have it whole; make it a target of LoRA.");
    return {add_copy(*copied, lora()->copies.at(copied->name))};
  }
  if (!added.empty()) return added;
  std::vector<Weight> values;
  values.reserve(specs.size());
  for (const ParameterSpec& spec : specs) values.push_back(first_value(spec));
  while (added.size() < specs.size()) {
    const std::size_t first = added.size();
    std::size_t end = first + 1;
    while (end < specs.size() && can_join(values[first], values[end])) ++end;
    const Variable variable = joined(std::span(values).subspan(first, end - first));
    std::int64_t row = 0;
    for (std::size_t i = first; i < end; ++i) {
      if (i > first) row += values[i - 1].shape()[0];
      const std::optional<BlockType> type = values[i].block_type();
      added.push_back({specs[i], variable, row, type,
                       type || specs[i].role == ParameterRole::Buffer, values[i].columns()});
    }
  }
  shared_->list.insert(shared_->list.end(), added.begin(), added.end());
  return added;
}

Parameter Parameters::add_copy(ParameterSpec spec, const LoraConfig::Copy& copy) const {
  spec.name = copy_name(spec.name);
  spec.shape = copy.shape;
  return shared_->list.emplace_back(Parameter{
      .spec = spec, .variable = Variable(first_value(spec).dense()), .frozen = !copy.trains});
}

void Parameters::close() const {
  shared_->source = nullptr;
  shared_->inherited.clear();
  if (const std::optional<LoraConfig>& config = lora()) require_targets_found(*this, *config);
}

const std::vector<Parameter>& Parameters::list() const { return shared_->list; }

std::vector<Variable> Parameters::variables() const {
  std::vector<Variable> variables;
  for (const Parameter& parameter : list()) {
    if (parameter.first_row == 0) variables.push_back(parameter.variable);
  }
  return variables;
}

Parameter Parameters::at(std::string_view name) const {
  for (const Parameter& parameter : list()) {
    if (parameter.spec.name == name) return parameter;
  }
  fail(ErrorKind::InvalidArgument, "There is no parameter ", name,
       "; give a whole name, with its scopes.");
}

void Parameters::freeze(std::string_view pattern) const {
  set_frozen(shared_->list, pattern, true);
}

void Parameters::unfreeze(std::string_view pattern) const {
  set_frozen(shared_->list, pattern, false);
}

std::vector<Variable> Parameters::trainable() const {
  std::vector<Variable> variables;
  for (const Parameter& parameter : list()) {
    if (parameter.first_row == 0 && !parameter.frozen) variables.push_back(parameter.variable);
  }
  return variables;
}

std::int64_t Parameters::trainable_count() const {
  std::int64_t count = 0;
  for (const Parameter& parameter : list()) {
    if (!parameter.frozen) count += element_count(parameter.spec.shape);
  }
  return count;
}

Parameters Parameters::adapted(LoraConfig config, ParameterSource source) const {
  constexpr std::int64_t kLargestRank = 1 << 14;
  require(!lora(), "The model has an adapter already; merge that first, or adapt its base.");
  require(config.rank >= 1 && config.rank <= kLargestRank, "LoRA's rank must be from 1 to ",
          kLargestRank, ", not ", config.rank, '.');
  require(std::isfinite(config.alpha) && config.alpha >= 0,
          "LoRA's alpha must be positive, or 0 for twice the rank, not ", config.alpha, '.');
  for (const auto& [rank, alpha] : {config.expert_inputs, config.expert_outputs}) {
    require(rank >= 0 && rank <= kLargestRank && std::isfinite(alpha) && alpha >= 0,
            "LoRA's rank for experts must be from 0 to ", kLargestRank,
            " and its alpha 0 or more, not ", rank, " and ", alpha, '.');
  }
  require(config.dropout >= 0 && config.dropout < 1,
          "LoRA's dropout must be from 0 to below 1, not ", config.dropout, '.');
  if (config.alpha == 0) config.alpha = 2 * static_cast<double>(config.rank);
  Parameters result(std::move(source));
  result.prefix_ = prefix_;
  result.shared_->lora = std::move(config);
  for (const Parameter& parameter : list()) {
    result.shared_->inherited.emplace(parameter.spec.name, parameter);
  }
  return result;
}

const std::optional<LoraConfig>& Parameters::lora() const { return shared_->lora; }

}  // namespace weft::nn
