#include "models/adapter_names.h"

#include <algorithm>
#include <array>
#include <utility>

#include "models/family.h"
#include "nn/low_rank.h"

// PEFT adapts the experts' two matrices by wrapping their module once for each. So the last one has
// the module's own name, and one before it lies within that, as "base_layer".

namespace weft::models {
namespace {

/// PEFT wraps a model twice.
constexpr std::string_view kPrefix = "base_model.model.";
constexpr std::string_view kInner = "experts.base_layer";
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kEmbeddingNames{
    {{nn::kLoraA, "lora_embedding_A"}, {nn::kLoraB, "lora_embedding_B"}}};

void erase_part(std::string& name, std::string_view part) {
  if (const std::size_t at = name.find(part); at != std::string::npos) name.erase(at, part.size());
}

/// PEFT names a whole tensor after the wrappers that it has put around its module.
std::string name_of_copy(std::string name) {
  for (const char* wrapper : {".token_adapter", ".base_layer", ".modules_to_save"})
    erase_part(name, wrapper);
  return nn::copy_name(name);
}

std::string stored_name_of_copy(const std::string& original, const nn::LoraConfig& lora) {
  const std::string scope = original.substr(0, original.rfind('.'));
  if (lora.copies.at(original).trains) return original;
  if (adapts_table(lora, scope)) return scope + ".base_layer.weight";
  return replaced_tokens(lora, scope).empty() ? original
                                              : scope + ".token_adapter.base_layer.weight";
}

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

StoredNames stored_names_of(const TensorFile& weights, const Json& config) {
  // An adapter that was trained on a model with a vision tower has one more scope.
  constexpr std::string_view kText = "language_model.";
  StoredNames names;
  for (const StoredTensor& tensor : weights.tensors()) {
    std::string name =
        tensor.name.starts_with(kPrefix) ? tensor.name.substr(kPrefix.size()) : '/' + tensor.name;
    erase_part(name, kText);
    // This is the base's own tensor, beside a copy that was trained.
    if (name.find(".original_module.") != std::string::npos) continue;
    for (const auto& [own, stored] : kEmbeddingNames) {
      if (name.ends_with(stored)) name.replace(name.size() - stored.size(), stored.size(), own);
    }
    if (layer_of(name).empty() && !name.ends_with(kTokenRows)) {
      name = name_of_copy(name);
    } else if (layer_of(name).ends_with(kInner)) {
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
  if (const std::string original = nn::original_name(name); !original.empty())
    return concat(kPrefix, stored_name_of_copy(original, parameters.lora().value()));
  for (const auto& [own, stored] : kEmbeddingNames) {
    if (name.ends_with(own) && is_embedding(concat(layer_of(name), ".weight")))
      return concat(kPrefix, layer_of(name), '.', stored);
  }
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
  const bool is_matrix = spec.shape.size() == 2 && spec.name.ends_with(".weight");
  return is_matrix && (is_in_block(spec.name) || is_token_table(spec.name)) ? scope : "";
}

bool is_embedding(std::string_view name) {
  return std::ranges::any_of(families(),
                             [&](const auto& family) { return name == family->facts().embedding; });
}

bool is_token_table(std::string_view name) { return name == kHeadWeight || is_embedding(name); }

bool has_row_per_input(const nn::ParameterSpec& spec, const ModelConfig& base) {
  if (is_token_table(spec.name)) return is_embedding(spec.name);
  return family_of(base).facts().has_in_out_matrices;
}

bool names_module(const std::vector<std::string>& modules, std::string_view parameter) {
  return std::ranges::any_of(modules, [&](const std::string& module) {
    return concat('.', parameter).find(concat('.', module, '.')) != std::string::npos;
  });
}

std::vector<nn::ParameterSpec> adaptable_specs(const ModelConfig& base) {
  std::vector<nn::ParameterSpec> specs = parameter_specs(base);
  if (base.tied_head) specs.push_back({std::string(kHeadWeight), {base.vocabulary, base.width}});
  return specs;
}

}  // namespace weft::models
