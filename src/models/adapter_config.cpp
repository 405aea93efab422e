#include "models/adapter_config.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/ascii.h"
#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/diagnose.h"
#include "models/config_file.h"
#include "models/family.h"
#include "models/limits.h"
#include "nn/low_rank.h"
#include "nn/pattern.h"

namespace weft::models {
namespace {

constexpr std::string_view kWholeKey = "modules_to_save";
constexpr std::string_view kDropoutKey = "lora_dropout";

/// Settings that may be on or hold a list: those that are read here, and those that matter only to
/// PEFT's own training and book-keeping.
constexpr auto kUnderstood = std::to_array<std::string_view>(
    {"auto_mapping", "eva_config", "exclude_modules", "fan_in_fan_out", "inference_mode",
     "init_lora_weights", "layers_pattern", "layers_to_transform", "runtime_config",
     "target_modules", "use_rslora", kAnyBaseKey, kTokensKey, kWholeKey});

bool is_on(const Json& setting) {
  if (setting.is_array()) return !setting.items().empty();
  return setting.is_object() ? !setting.members().empty() : setting == Json(true);
}

[[noreturn]] void refuse_setting(const std::string& source, std::string_view key) {
  fail(ErrorKind::Unsupported, source, " sets \"", key,
       "\", which Weft does not support; merge the adapter with PEFT's merge_and_unload.");
}

/// PEFT gains a variant of LoRA every few months, each behind a setting that is off by default.
void refuse_variants(const Json& json, const std::string& source, bool has_experts) {
  require_supported(json, source, "peft_type", {"LORA"});
  require_supported(json, source, "task_type", {"CAUSAL_LM"});
  require_supported(json, source, "bias", {"none"});
  // The other ways to start, such as PiSSA, also change the base.
  require_supported(json, source, "init_lora_weights",
                    {true, false, "gaussian", "eva", "orthogonal"});
  for (const Json& setting : json.members()) {
    if (!is_on(setting) || std::ranges::count(kUnderstood, setting.key()) > 0) continue;
    const bool is_for_experts =
        setting.key() == kExpertsKey || setting.key() == kRanksKey || setting.key() == kAlphasKey;
    if (!has_experts || !is_for_experts) refuse_setting(source, setting.key());
  }
}

[[noreturn]] void refuse_tensor(const TensorFile& weights, const std::string& name) {
  fail(ErrorKind::Unsupported, weights.source(), " has the tensor ", name,
       ", for which Weft has no place in an adapter; merge it with PEFT's merge_and_unload.");
}

/// Some versions of PEFT match the end of a module's name even within a word, so that "norm" also
/// means "input_layernorm".
bool peft_may_save(const std::vector<std::string>& modules, std::string_view parameter) {
  return std::ranges::any_of(modules, [&](const std::string& module) {
    return parameter.find(module + '.') != std::string_view::npos;
  });
}

/// The adapter's own names for them serve, unless they could match more.
std::set<std::string> whole_modules(const nn::LoraConfig& lora, const ModelConfig& base) {
  const auto is_mistaken = [&](const nn::ParameterSpec& spec) {
    return peft_may_save(lora.whole, spec.name) && !lora.copies.contains(spec.name);
  };
  if (std::ranges::none_of(adaptable_specs(base), is_mistaken))
    return {lora.whole.begin(), lora.whole.end()};
  std::set<std::string> modules;
  for (const auto& [name, copy] : lora.copies) {
    if (copy.trains) modules.insert(name.substr(0, name.rfind('.')));
  }
  return modules;
}

/// Besides the modules that it has trained whole, PEFT stores the embedding and the head if it
/// adapts one of them, or if tokens were added.
void read_copies(const Json& json, const TensorFile& weights, const StoredNames& names,
                 nn::LoraConfig& config) {
  config.whole = json.get<std::vector<std::string>>(kWholeKey, {});
  for (const auto& [name, stored_name] : names) {
    const std::string original = nn::original_name(name);
    if (original.empty()) continue;
    const bool trains = peft_may_save(config.whole, original);
    if (!trains && !is_token_table(original)) refuse_tensor(weights, stored_name);
    config.copies[original] = {weights.at(stored_name).shape, trains};
  }
}

/// Takes the experts' own rank and alpha from PEFT's patterns, which may name nothing else.
void read_expert_ranks(const Json& json, const std::string& source, nn::LoraConfig& config) {
  config.expert_inputs = config.expert_outputs = {config.rank, config.alpha};
  for (const std::string_view key : {kRanksKey, kAlphasKey}) {
    const Json* patterns = json.find(key);
    if (!patterns) continue;
    for (const Json& pattern : patterns->members()) {
      const bool is_input = pattern.key().ends_with("gate_up_proj");
      if (!is_input && !pattern.key().ends_with(nn::kExpertOutputs)) refuse_setting(source, key);
      if (pattern.as<double>() <= 0 || pattern.as<double>() > limits::kFactor) {
        pattern.reject(concat("above 0 and at most ", limits::kFactor));
      }
      auto& [rank, alpha] = is_input ? config.expert_inputs : config.expert_outputs;
      if (key == kRanksKey) rank = pattern.as<std::int32_t>();
      if (key == kAlphasKey) alpha = pattern.as<double>();
    }
  }
}

/// PEFT has one list for the embedding, or a list for each table by the end of its name.
void read_tokens(const Json& json, const StoredNames& names, nn::LoraConfig& config) {
  const Json* tokens = json.find(kTokensKey);
  if (!tokens) return;
  if (tokens->is_array()) {
    config.tokens = tokens->as<std::vector<std::int32_t>>();
    return;
  }
  for (const Json& table : tokens->members()) {
    const bool is_head = table.key() == kHeadScope;
    // A tied head may be listed, and has no rows of its own.
    if (is_head && !names.contains(concat(kHeadScope, '.', kTokenRows))) continue;
    (is_head ? config.head_tokens : config.tokens) = table.as<std::vector<std::int32_t>>();
  }
}

/// The names by which a list of PEFT's targets can mean one of `layers`: their last parts.
std::set<std::string_view> endings_of(const std::set<std::string>& layers) {
  std::set<std::string_view> endings;
  for (std::string_view rest : layers) {
    for (; !rest.empty(); ascii::take_until(rest, '.')) endings.insert(rest);
  }
  return endings;
}

/// A plain list says which layers must have tensors, and so shows a base of another depth. Beyond
/// that, with regular expressions or chosen layers, the tensors themselves say it best.
std::vector<std::string> targets_of(const Json& json, const TensorFile& weights,
                                    const StoredNames& names) {
  constexpr std::int64_t kMostPerBlock = 24;
  require_at_most((kMostPerBlock * limits::kLayers) + kMostPerBlock, weights.tensors().size(),
                  weights.source(), "tensors in an adapter");
  std::set<std::string> layers;
  for (const auto& [name, stored_name] : names) {
    const std::string_view layer = layer_of(name);
    if (layer.empty()) continue;
    if (!is_in_block(layer) && !is_token_table(concat(layer, ".weight"))) {
      refuse_tensor(weights, stored_name);
    }
    layers.emplace(layer);
  }
  if (layers.empty()) refuse_damaged(weights.source(), "it has no tensors of LoRA");

  const Json* listed = json.find("target_modules");
  const bool is_plain = listed && listed->is_array() && !json.find("layers_to_transform") &&
                        !json.find("exclude_modules") &&
                        std::ranges::none_of(layers, nn::is_experts_layer);
  std::vector<std::string> targets;
  if (is_plain) {
    // PEFT lets a list name layers that the model lacks, and name one twice.
    std::set<std::string_view> unnamed = endings_of(layers);
    for (const Json& target : listed->items()) {
      if (unnamed.erase(target.as<std::string_view>()) > 0) {
        targets.push_back(target.as<std::string>());
      }
    }
  }
  if (targets.empty()) targets.assign(layers.begin(), layers.end());
  return targets;
}

/// Lists the adapted experts, with their rank and alpha.
void describe_experts(const nn::Parameters& parameters, Json& config) {
  const std::vector<std::string> adapted = nn::adapted_layers(parameters);
  std::set<std::string> layers;
  Json ranks = Json::object();
  Json alphas = Json::object();
  for (const nn::Parameter& parameter : parameters.list()) {
    const std::string layer = adaptable_layer(parameter.spec);
    if (!is_experts(parameter.spec) || std::ranges::count(adapted, layer) == 0) continue;
    const nn::LoraConfig own =
        nn::for_experts(parameters.lora().value(), layer, parameter.spec.shape[0]);
    const std::string_view kind =
        layer.ends_with(nn::kExpertInputs) ? nn::kExpertInputs : nn::kExpertOutputs;
    layers.insert(layer);
    ranks.set(kind, own.rank);
    alphas.set(kind, own.alpha);
  }
  if (layers.empty()) return;
  config.add(kExpertsKey, Json::array(layers)).add(kRanksKey, ranks).add(kAlphasKey, alphas);
}

Json tokens_json(const nn::Parameters& parameters) {
  Json tables = Json::object();
  for (const nn::Parameter& parameter : parameters.list()) {
    std::string_view name = parameter.spec.name;
    if (!name.ends_with(kTokenRows)) continue;
    name.remove_suffix(kTokenRows.size() + 1);
    tables.add(nn::last_part(name), Json::array(replaced_tokens(parameters.lora().value(), name)));
  }
  return tables.members().empty() ? Json() : tables;
}

/// PEFT matches the ends of names. The last parts alone serve, unless they would match more.
std::set<std::string> peft_targets(const nn::Parameters& parameters) {
  const std::vector<std::string> adapted = nn::adapted_layers(parameters);
  std::set<std::string, std::less<>> layers(adapted.begin(), adapted.end());
  std::erase_if(layers, nn::is_experts_layer);
  std::set<std::string> ends;
  for (const std::string& layer : layers) ends.emplace(nn::last_part(layer));
  for (const nn::Parameter& parameter : parameters.list()) {
    const std::string layer = adaptable_layer(parameter.spec);
    if (ends.contains(std::string(nn::last_part(layer))) && !layers.contains(layer)) {
      return {layers.begin(), layers.end()};
    }
  }
  return ends;
}

}  // namespace

nn::LoraConfig read_adapter_config(const Json& json, const TensorFile& weights,
                                   const StoredNames& names, const std::string& source) {
  const bool has_experts = std::ranges::any_of(
      names, [](const auto& both) { return nn::is_experts_layer(layer_of(both.first)); });
  refuse_variants(json, source, has_experts);
  nn::LoraConfig config{.rank = json.get<std::int32_t>("r"),
                        .alpha = json.get<double>("lora_alpha"),
                        .rank_stabilized = json.get("use_rslora", false),
                        .base = json.get<std::string>(kAdapterBaseKey, ""),
                        .dropout = json.get(kDropoutKey, 0.0F)};
  read_copies(json, weights, names, config);
  config.targets = targets_of(json, weights, names);
  read_tokens(json, names, config);
  if (has_experts) read_expert_ranks(json, source, config);
  if (config.rank < 1) json.at("r").reject("1 or more");
  if (config.alpha <= 0 || config.alpha > limits::kFactor) {
    json.at("lora_alpha").reject(concat("above 0 and at most ", limits::kFactor));
  }
  if (config.dropout < 0 || config.dropout >= 1) json.at(kDropoutKey).reject("from 0 to below 1");
  return config;
}

Json adapter_config_json(const nn::Parameters& parameters, const ModelConfig& base) {
  const nn::LoraConfig& lora = parameters.lora().value();
  Json config = Json::object({{"peft_type", "LORA"},
                              {"task_type", "CAUSAL_LM"},
                              {kAdapterBaseKey, lora.base.empty() ? Json() : Json(lora.base)},
                              {"r", lora.rank},
                              {"lora_alpha", lora.alpha},
                              {"use_rslora", lora.rank_stabilized},
                              {"target_modules", Json::array(peft_targets(parameters))},
                              {"fan_in_fan_out", family_of(base).facts().has_in_out_matrices},
                              {kDropoutKey, lora.dropout},
                              {"bias", "none"},
                              {"inference_mode", true}});
  describe_experts(parameters, config);
  if (const Json tokens = tokens_json(parameters); !tokens.is_null())
    config.add(kTokensKey, tokens);
  if (!lora.whole.empty()) config.add(kWholeKey, Json::array(whole_modules(lora, base)));
  return config;
}

}  // namespace weft::models
