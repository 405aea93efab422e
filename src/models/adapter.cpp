#include "models/adapter.h"

#include <weft/tokenizer.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/diagnose.h"
#include "formats/hub.h"
#include "formats/json_file.h"
#include "models/config_file.h"
#include "models/family.h"
#include "models/layers/experts.h"
#include "models/limits.h"
#include "models/preview.h"
#include "nn/low_rank.h"
#include "nn/parameter_file.h"
#include "nn/pattern.h"

namespace weft::models {
namespace {

/// By this key in an adapter's config, a user puts it on a relative of its base on purpose.
constexpr std::string_view kAnyBaseKey = "weft_any_base";
constexpr std::string_view kTokensKey = "trainable_token_indices";
constexpr std::string_view kExpertsKey = "target_parameters";
constexpr std::string_view kRanksKey = "rank_pattern";
constexpr std::string_view kAlphasKey = "alpha_pattern";

/// Settings that may be on or hold a list: those that are read here, and those that matter only to
/// PEFT's own training and book-keeping.
constexpr auto kUnderstood = std::to_array<std::string_view>(
    {"auto_mapping", "eva_config", "exclude_modules", "fan_in_fan_out", "inference_mode",
     "init_lora_weights", "layers_pattern", "layers_to_transform", "runtime_config",
     "target_modules", "use_rslora", kAnyBaseKey, kTokensKey});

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

/// Whether the matrices of its blocks are [in, out].
bool is_in_out(const ModelConfig& base) { return family_of(base).facts().has_in_out_matrices; }

/// The shapes of A and B for a parameter's layer.
std::array<Shape, 2> update_shapes(const nn::ParameterSpec& spec, const ModelConfig& base,
                                   const nn::LoraConfig& lora) {
  if (!is_experts(spec)) {
    return {Shape{lora.rank, spec.shape[is_in_out(base) ? 0 : 1]},
            Shape{spec.shape[is_in_out(base) ? 1 : 0], lora.rank}};
  }
  const std::string layer = adaptable_layer(spec);
  const std::int64_t ranks = spec.shape[0] * nn::for_experts(lora, layer, spec.shape[0]).rank;
  return {Shape{ranks, spec.shape[2]}, Shape{spec.shape[1] * (layer == spec.name ? 1 : 2), ranks}};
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

/// Adds a parameter to those that the fingerprint samples, if it is a vector that both formats hold
/// exactly, or a matrix that is adapted.
void offer(const nn::ParameterSpec& spec, const ModelConfig& base, bool is_adapted,
           AdaptedModel& model) {
  if (spec.shape.size() == 2 && is_adapted) model.layers.push_back(adaptable_layer(spec));
  if (spec.shape.size() == 1 &&
      family_of(base).placements(base, spec, FileFormat::Gguf)[0].values ==
          Placement::Values::Same) {
    model.vectors.push_back(spec.name);
  }
}

/// The name of the rows that an adapter may have in place of some of this parameter's.
std::string token_rows_of(const nn::ParameterSpec& spec) {
  return concat(spec.name.substr(0, spec.name.rfind('.') + 1), kTokenRows);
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

/// Whether a parameter's `held_shape` has a row for each input of its layer.
bool is_held_in_out(const nn::ParameterSpec& spec, const ModelConfig& base) {
  const bool is_adapters = spec.name.ends_with(nn::kLoraA) || spec.name.ends_with(nn::kLoraB);
  return spec.shape.size() == 2 && !is_adapters && is_in_out(base) != spec.transposed;
}

AdaptedModel adapted_model(const nn::Parameters& parameters, const ModelConfig& base) {
  AdaptedModel model{.scale = parameters.lora().value().scale()};
  const std::vector<std::string> adapted = nn::adapted_layers(parameters);
  const std::set<std::string_view> layers(adapted.begin(), adapted.end());
  // The order of the list depends on how the model is held, and that of the specs does not.
  for (const nn::ParameterSpec& spec : parameter_specs(base)) {
    offer(spec, base, layers.contains(adaptable_layer(spec)), model);
  }
  model.read = [&](const std::string& name, std::int64_t count) {
    const nn::Parameter parameter = parameters.at(name);
    nn::Weight weight = parameter.value();
    if (parameter.spec.shape.size() == 1) weight = reshape(weight.dense(), {1, -1});
    if (is_held_in_out(parameter.spec, base)) weight = transpose(weight.dense());
    const Tensor rows = weight.rows(0, std::min(count, weight.shape()[0])).dense();
    return Rows{rows.size(1), cast(rows, DType::F32).to_vector<float>()};
  };
  return model;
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
std::vector<std::string> targets_of(const Json& json, const Safetensors& weights,
                                    const StoredNames& names) {
  constexpr std::int64_t kMostPerBlock = 24;
  require_at_most((kMostPerBlock * limits::kLayers) + 2, weights.tensors().size(), weights.source(),
                  "tensors in an adapter");
  std::set<std::string> layers;
  for (const auto& [name, stored_name] : names) {
    if (name.ends_with(kTokenRows)) continue;
    const std::string_view layer = layer_of(name);
    if (!is_in_block(layer)) {
      fail(ErrorKind::Unsupported, weights.source(), " has the tensor ", stored_name,
           ", but Weft adapts only the matrices of a model's blocks; merge the adapter with "
           "PEFT's merge_and_unload.");
    }
    layers.emplace(layer);
  }
  if (layers.empty()) refuse_damaged(weights.source(), "it has no tensors");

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

Adapter Adapter::open(const Path& folder) {
  if (!is_adapter(folder)) {
    fail(ErrorKind::Io, folder, " is not a folder with an ", kAdapterConfig,
         "; name a LoRA in PEFT's format.");
  }
  const Path pickle = folder / "adapter_model.bin";
  if (!is_file(folder / kAdapterWeights) && is_file(pickle)) refuse_pickle(pickle.string());
  return {read_json_file(folder / kAdapterConfig), Safetensors::open(folder / kAdapterWeights),
          folder.string()};
}

Adapter::Adapter(const Json& config, Safetensors weights, std::string name)
    : name_(std::move(name)),
      weights_(std::move(weights)),
      stored_names_(stored_names_of(weights_, config)) {
  const std::string source = concat("The ", kAdapterConfig, " of ", name_);
  const bool has_experts = std::ranges::any_of(
      stored_names_, [](const auto& names) { return nn::is_experts_layer(layer_of(names.first)); });
  refuse_variants(config, source, has_experts);
  config_ = {.rank = config.get<std::int32_t>("r"),
             .alpha = config.get<double>("lora_alpha"),
             .targets = targets_of(config, weights_, stored_names_),
             .rank_stabilized = config.get("use_rslora", false),
             .base = config.get<std::string>(kAdapterBaseKey, "")};
  targets_.insert(config_.targets.begin(), config_.targets.end());
  read_tokens(config, stored_names_, config_);
  if (has_experts) read_expert_ranks(config, source, config_);
  takes_any_base_ = config.get(kAnyBaseKey, false);
  if (config_.rank < 1) config.at("r").reject("1 or more");
  if (config_.alpha <= 0 || config_.alpha > limits::kFactor) {
    config.at("lora_alpha").reject(concat("above 0 and at most ", limits::kFactor));
  }
}

nn::LoraConfig Adapter::config_for(const ModelConfig& base) const {
  nn::LoraConfig config = config_;
  if (std::ranges::none_of(parameter_specs(base), is_experts)) return config;
  config.targets.clear();
  for (const auto& [name, stored_name] : stored_names_) {
    if (name.ends_with(nn::kLoraA)) config.targets.emplace_back(layer_of(name));
  }
  return config;
}

const StoredTensor* Adapter::find(std::string_view name) const {
  const auto found = stored_names_.find(name);
  return found == stored_names_.end() ? nullptr : &weights_.at(found->second);
}

const StoredTensor& Adapter::at(std::string_view name) const {
  const StoredTensor* stored = find(name);
  if (!stored) refuse_damaged(weights_.source(), "it has no ", name);
  return *stored;
}

bool Adapter::is_target(std::string_view layer) const {
  if (nn::is_experts_layer(layer)) return targets_.contains(layer);
  for (; !layer.empty(); ascii::take_until(layer, '.')) {
    if (targets_.contains(layer)) return true;
  }
  return false;
}

template <class... Parts>
void Adapter::refuse_misfit(const Parts&... cause) const {
  fail(ErrorKind::InvalidFile, "The adapter in ", name_, " does not fit this model: ", cause...,
       "; use the model that it was trained on", config_.base.empty() ? "" : ", ", config_.base,
       '.');
}

void Adapter::require_fit(const ModelConfig& base) const {
  std::set<std::string> used;
  for (const nn::ParameterSpec& spec : parameter_specs(base)) {
    if (const StoredTensor* rows = find(token_rows_of(spec))) {
      const std::vector<std::int32_t>& ids = replaced_tokens(config_, spec.name);
      const auto is_token = [&](std::int32_t id) { return id >= 0 && id < spec.shape[0]; };
      if (!is_token_table(spec.name) || rows->shape != Shape{std::ssize(ids), base.width} ||
          ids.empty() || !std::ranges::all_of(ids, is_token)) {
        refuse_misfit("its ", kTokensKey, " do not match ", spec.name);
      }
      used.insert(rows->name);
    } else if (is_token_table(spec.name) && !replaced_tokens(config_, spec.name).empty()) {
      refuse_misfit("it has no rows for ", spec.name);
    }
    const std::string layer = adaptable_layer(spec);
    if (!is_target(layer)) continue;
    const auto [a, b] = update_shapes(spec, base, config_);
    for (const auto& [matrix, shape] : {std::pair{nn::kLoraA, a}, std::pair{nn::kLoraB, b}}) {
      const StoredTensor* stored = find(concat(layer, '.', matrix));
      if (!stored) refuse_misfit("it has no ", matrix, " for ", layer);
      if (stored->shape != shape) {
        refuse_misfit("its ", matrix, " for ", layer, " is ", stored->shape, ", not ", shape);
      }
      used.insert(stored->name);
    }
  }
  for (const auto& [name, stored_name] : stored_names_) {
    if (used.contains(stored_name)) continue;
    const std::string_view layer = layer_of(name);
    refuse_misfit("there is no ", layer.empty() ? stored_name : layer, " to adapt");
  }
}

void Adapter::require_base(const ModelFile& base) const {
  require_fit(base.config());
  AdaptedModel model{.scale = config_.scale()};
  std::map<std::string, nn::ParameterSpec> specs;
  for (nn::ParameterSpec& spec : parameter_specs(base.config())) {
    offer(spec, base.config(), is_target(adaptable_layer(spec)), model);
    if (is_held_in_out(spec, base.config())) spec.transposed = !spec.transposed;
    specs.emplace(spec.name, spec);
  }
  ThreadPool pool;
  model.read = [&](const std::string& name, std::int64_t count) {
    const auto spec = specs.find(name);
    Rows rows = spec == specs.end() ? Rows{at(name).shape.back(), values_of(name)}
                                    : Rows{spec->second.held_shape().back(),
                                           base.read(spec->second, DType::F32, pool).values()};
    rows.values.resize(std::min(count, rows.count()) * rows.width);
    return rows;
  };
  require_fingerprint(model);
}

void Adapter::require_base(const nn::Parameters& adapted, const ModelConfig& base) const {
  require_fingerprint(adapted_model(adapted, base));
}

void Adapter::require_fingerprint(const AdaptedModel& model) const {
  const auto recorded = weights_.metadata().find(kFingerprintKey);
  if (takes_any_base_ || recorded == weights_.metadata().end()) return;
  const auto cause = mismatch(Json::parse(recorded->second, weights_.source()), model);
  if (!cause) return;
  fail(ErrorKind::InvalidFile, "This model is not the base of the adapter in ", name_, ": ", *cause,
       "; use the model that it was trained on", config_.base.empty() ? "" : ", ", config_.base,
       ", or set \"", kAnyBaseKey, "\": true in its ", kAdapterConfig, '.');
}

std::vector<float> Adapter::values_of(std::string_view name) const {
  const StoredTensor& stored = at(name);
  std::vector<float> values(element_count(stored.shape));
  stored.read(DType::F32, std::as_writable_bytes(std::span(values)));
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail(ErrorKind::InvalidFile, "The tensor ", stored.name, " in ", weights_.source(),
         " is not finite, so its training diverged; train it again at a lower rate.");
  }
  return values;
}

Tensor Adapter::read(std::string_view name, const Device& device) const {
  return tensor(values_of(name), at(name).shape, device);
}

bool Adapter::changes(const nn::ParameterSpec& spec) const {
  return is_target(adaptable_layer(spec)) || find(token_rows_of(spec));
}

void Adapter::merge(const nn::ParameterSpec& spec, const ModelConfig& base, const Device& device,
                    std::span<float> values) const {
  if (is_token_table(spec.name)) {
    const std::vector<float> rows = values_of(token_rows_of(spec));
    auto row = rows.begin();
    for (const std::int32_t id : replaced_tokens(config_, spec.name)) {
      std::copy_n(row, base.width, values.subspan(id * base.width).begin());
      row += base.width;
    }
    return;
  }
  if (is_experts(spec)) return merge_experts(spec, base, device, values);
  const std::string layer = adaptable_layer(spec);
  const Tensor a = read(concat(layer, '.', nn::kLoraA), device) * config_.scale();
  const Tensor b = read(concat(layer, '.', nn::kLoraB), device);
  const Tensor update =
      is_held_in_out(spec, base) ? matmul(transpose(a), transpose(b)) : matmul(b, a);
  std::ranges::transform(values, update.to_vector<float>(), values.begin(), std::plus());
}

void Adapter::merge_experts(const nn::ParameterSpec& spec, const ModelConfig& base,
                            const Device& device, std::span<float> values) const {
  const std::string layer = adaptable_layer(spec);
  const std::int64_t experts = spec.shape[0];
  const Tensor a = read(concat(layer, '.', nn::kLoraA), device) *
                   nn::for_experts(config_, layer, experts).scale();
  const Tensor b = update_of_experts(spec, base, read(concat(layer, '.', nn::kLoraB), device));
  const Tensor update = matmul(b, reshape(a, {experts, -1, spec.shape[2]}));
  std::ranges::transform(values, update.to_vector<float>(), values.begin(), std::plus());
}

void write_adapter(const Path& folder, const nn::Parameters& parameters, const ModelConfig& base) {
  std::vector<nn::Parameter> matrices;
  for (nn::Parameter parameter : parameters.list()) {
    std::string& name = parameter.spec.name;
    if (layer_of(name).empty() && !name.ends_with(kTokenRows)) continue;
    name = stored_name_of(name, parameters);
    matrices.push_back(std::move(parameter));
  }
  nn::write_parameters(folder / kAdapterWeights, matrices, DType::F32,
                       {{kFingerprintKey, fingerprint_of(adapted_model(parameters, base)).dump()}});

  const nn::LoraConfig& lora = parameters.lora().value();
  Json config = Json::object({{"peft_type", "LORA"},
                              {"task_type", "CAUSAL_LM"},
                              {kAdapterBaseKey, lora.base.empty() ? Json() : Json(lora.base)},
                              {"r", lora.rank},
                              {"lora_alpha", lora.alpha},
                              {"use_rslora", lora.rank_stabilized},
                              {"target_modules", Json::array(peft_targets(parameters))},
                              {"fan_in_fan_out", is_in_out(base)},
                              {"lora_dropout", 0},
                              {"bias", "none"},
                              {"inference_mode", true}});
  describe_experts(parameters, config);
  if (const Json tokens = tokens_json(parameters); !tokens.is_null())
    config.add(kTokensKey, tokens);
  write_file(folder / kAdapterConfig, config.dump(2) + '\n');
}

void remove_adapter(const Path& folder) {
  std::error_code ignored;
  std::filesystem::remove(folder / kAdapterConfig, ignored);
  std::filesystem::remove(folder / kAdapterWeights, ignored);
}

ModelPaths ModelPaths::resolve(const std::string& model, const std::string& adapter) {
  const Path path = resolve_model(model, {.check = require_runnable});
  if (adapter.empty())
    return is_adapter(path) ? ModelPaths{resolve_base(path, {.check = require_runnable}), path}
                            : ModelPaths{path, {}};
  require(!is_adapter(path), model, " is an adapter itself, so it takes no other; merge it first ",
          "with weft convert.");
  return {path, resolve_model(adapter, {.files = ModelFiles::Adapter})};
}

const Path& ModelPaths::tokenizer() const {
  return adapter && Tokenizer::is_in(adapter->string()) ? *adapter : base;
}

}  // namespace weft::models
