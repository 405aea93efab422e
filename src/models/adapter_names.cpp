#include "models/adapter_names.h"

#include <algorithm>

#include "models/family.h"
#include "nn/low_rank.h"

// PEFT adapts the experts' two matrices by wrapping their module once for each. So the last one has
// the module's own name, and one before it lies within that, as "base_layer".

namespace weft::models {
namespace {

/// PEFT wraps a model twice.
constexpr std::string_view kPrefix = "base_model.model.";
constexpr std::string_view kInner = "experts.base_layer";

std::string with_layer_ending(std::string_view name, std::string_view old_end,
                              std::string_view new_end) {
  const std::size_t end = layer_of(name).size();
  return concat(name.substr(0, end - old_end.size()), new_end, name.substr(end));
}

bool targets_expert_outputs(const Json& config) {
  const Json* targets = config.find("target_parameters");
  return targets && std::ranges::any_of(targets->items(), [](const Json& target) {
           return target.as<std::string_view>().ends_with("down_proj");
         });
}

}  // namespace

StoredNames stored_names_of(const Safetensors& weights, const Json& config) {
  // An adapter that was trained on a model with a vision tower has one more scope.
  constexpr std::string_view kText = "language_model.";
  StoredNames names;
  for (const StoredTensor& tensor : weights.tensors()) {
    std::string name =
        tensor.name.starts_with(kPrefix) ? tensor.name.substr(kPrefix.size()) : '/' + tensor.name;
    if (const std::size_t at = name.find(kText); at != std::string::npos)
      name.erase(at, kText.size());
    if (layer_of(name).ends_with(kInner)) {
      name = with_layer_ending(name, kInner, nn::kExpertInputs);
    } else if (layer_of(name).ends_with(".experts")) {
      name = with_layer_ending(
          name, "experts", targets_expert_outputs(config) ? nn::kExpertOutputs : nn::kExpertInputs);
    }
    names[name] = tensor.name;
  }
  return names;
}

std::string stored_name_of(std::string_view name, const nn::Parameters& parameters) {
  if (layer_of(name).ends_with(nn::kExpertOutputs))
    return concat(kPrefix, with_layer_ending(name, nn::kExpertOutputs, "experts"));
  if (!layer_of(name).ends_with(nn::kExpertInputs)) return concat(kPrefix, name);
  const std::string outputs = with_layer_ending(name, nn::kExpertInputs, nn::kExpertOutputs);
  const bool is_wrapped = std::ranges::any_of(
      parameters.list(), [&](const auto& own) { return own.spec.name == outputs; });
  return concat(kPrefix,
                with_layer_ending(name, nn::kExpertInputs, is_wrapped ? kInner : "experts"));
}

std::string_view layer_of(std::string_view name) {
  const bool is_matrix = name.ends_with(nn::kLoraA) || name.ends_with(nn::kLoraB);
  if (!is_matrix || name.size() <= nn::kLoraA.size()) return {};
  return name.substr(0, name.size() - nn::kLoraA.size() - 1);
}

bool is_in_block(std::string_view name) {
  return std::ranges::any_of(families(), [&](const auto& family) {
    const std::string_view shared = family->facts().shared_by_blocks;
    return name.starts_with(family->facts().blocks) ||
           (!shared.empty() && name.starts_with(shared));
  });
}

std::string adaptable_layer(const nn::ParameterSpec& spec) {
  const std::string scope = spec.name.substr(0, spec.name.rfind('.'));
  if (is_experts(spec))
    return spec.name.ends_with(nn::kExpertOutputs) ? spec.name : scope + ".gate_up_proj";
  return spec.shape.size() == 2 && spec.name.ends_with(".weight") && is_in_block(spec.name) ? scope
                                                                                            : "";
}

bool is_token_table(std::string_view name) {
  return name.starts_with(kHeadScope) || std::ranges::any_of(families(), [&](const auto& family) {
           return name == family->facts().embedding;
         });
}

}  // namespace weft::models
