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
#include "models/architecture.h"
#include "models/config_file.h"
#include "models/limits.h"
#include "models/preview.h"
#include "nn/low_rank.h"
#include "nn/parameter_file.h"
#include "nn/pattern.h"

namespace weft::models {
namespace {

/// PEFT wraps a model twice.
constexpr std::string_view kPrefix = "base_model.model.";

/// By this key in an adapter's config, a user puts it on a relative of its base on purpose.
constexpr std::string_view kAnyBaseKey = "weft_any_base";
constexpr std::string_view kTokensKey = "trainable_token_indices";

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

/// PEFT gains a variant of LoRA every few months, each behind a setting that is off by default.
void refuse_variants(const Json& json, const std::string& source) {
  require_supported(json, source, "peft_type", {"LORA"});
  require_supported(json, source, "task_type", {"CAUSAL_LM"});
  require_supported(json, source, "bias", {"none"});
  // The other ways to start, such as PiSSA, also change the base.
  require_supported(json, source, "init_lora_weights",
                    {true, false, "gaussian", "eva", "orthogonal"});
  for (const Json& setting : json.members()) {
    if (!is_on(setting) || std::ranges::count(kUnderstood, setting.key()) > 0) continue;
    fail(ErrorKind::Unsupported, source, " sets \"", setting.key(),
         "\", which Weft does not support; merge the adapter with PEFT's merge_and_unload.");
  }
}

std::string stored_name(std::string_view layer, std::string_view matrix) {
  return concat(kPrefix, layer, '.', matrix);
}

/// The layer whose A or B has this name in a file, or nothing.
std::string_view layer_of(std::string_view name) {
  const std::size_t affixes = kPrefix.size() + 1 + nn::kLoraA.size();
  const bool is_matrix = name.ends_with(nn::kLoraA) || name.ends_with(nn::kLoraB);
  if (!is_matrix || !name.starts_with(kPrefix) || name.size() <= affixes) return {};
  return name.substr(kPrefix.size(), name.size() - affixes);
}

bool is_in_block(std::string_view name) {
  return name.starts_with("model.layers.") || name.starts_with("transformer.h.");
}

/// The layer of a parameter that an adapter could change, or nothing.
std::string_view adaptable_layer(const nn::ParameterSpec& spec) {
  if (spec.shape.size() != 2 || !is_in_block(spec.name)) return {};
  return std::string_view(spec.name).substr(0, spec.name.rfind('.'));
}

/// GPT-2's matrices are [in, out], and the Llama family's [out, in].
bool is_in_out(const ModelConfig& base) { return base.architecture == "gpt2"; }

/// The name of the rows that an adapter may have in place of some of this parameter's.
std::string token_rows_of(const nn::ParameterSpec& spec) {
  return concat(spec.name.substr(0, spec.name.rfind('.') + 1), kTokenRows);
}

/// PEFT has one list for the embedding, or a list for each table by the end of its name.
void read_tokens(const Json& json, const Safetensors& weights, nn::LoraConfig& config) {
  const Json* tokens = json.find(kTokensKey);
  if (!tokens) return;
  if (tokens->is_array()) {
    config.tokens = tokens->as<std::vector<std::int32_t>>();
    return;
  }
  for (const Json& table : tokens->members()) {
    const bool is_head = table.key() == kHeadScope;
    // A tied head may be listed, and has no rows of its own.
    if (is_head && !weights.find(stored_name(kHeadScope, kTokenRows))) continue;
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
    if (spec.shape.size() == 1) model.vectors.push_back(spec.name);
    if (layers.contains(adaptable_layer(spec))) model.layers.emplace_back(adaptable_layer(spec));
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
std::vector<std::string> targets_of(const Json& json, const Safetensors& weights) {
  constexpr std::int64_t kMostPerBlock = 14;
  require_at_most((kMostPerBlock * limits::kLayers) + 2, weights.tensors().size(), weights.source(),
                  "tensors in an adapter");
  std::set<std::string> layers;
  for (const StoredTensor& tensor : weights.tensors()) {
    if (tensor.name.ends_with(kTokenRows)) continue;
    const std::string_view layer = layer_of(tensor.name);
    if (!is_in_block(layer)) {
      fail(ErrorKind::Unsupported, weights.source(), " has the tensor ", tensor.name,
           ", but Weft adapts only the matrices of a model's blocks; merge the adapter with "
           "PEFT's merge_and_unload.");
    }
    layers.emplace(layer);
  }
  if (layers.empty()) refuse_damaged(weights.source(), "it has no tensors");

  const Json* listed = json.find("target_modules");
  const bool is_plain = listed && listed->is_array() && !json.find("layers_to_transform") &&
                        !json.find("exclude_modules");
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
  const std::set<std::string, std::less<>> layers(adapted.begin(), adapted.end());
  std::set<std::string> ends;
  for (const std::string& layer : layers) ends.emplace(nn::last_part(layer));
  for (const nn::Parameter& parameter : parameters.list()) {
    const std::string_view layer = adaptable_layer(parameter.spec);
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
    : name_(std::move(name)), weights_(std::move(weights)) {
  refuse_variants(config, concat("The ", kAdapterConfig, " of ", name_));
  config_ = {.rank = config.get<std::int32_t>("r"),
             .alpha = config.get<double>("lora_alpha"),
             .targets = targets_of(config, weights_),
             .rank_stabilized = config.get("use_rslora", false),
             .base = config.get<std::string>(kAdapterBaseKey, "")};
  targets_.insert(config_.targets.begin(), config_.targets.end());
  read_tokens(config, weights_, config_);
  takes_any_base_ = config.get(kAnyBaseKey, false);
  if (config_.rank < 1) config.at("r").reject("1 or more");
  if (config_.alpha <= 0 || config_.alpha > limits::kFactor) {
    config.at("lora_alpha").reject(concat("above 0 and at most ", limits::kFactor));
  }
}

bool Adapter::is_target(std::string_view layer) const {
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
    if (const StoredTensor* rows = weights_.find(concat(kPrefix, token_rows_of(spec)))) {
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
    const std::string_view layer = adaptable_layer(spec);
    if (!is_target(layer)) continue;
    const std::int64_t in = spec.shape[is_in_out(base) ? 0 : 1];
    const std::int64_t out = spec.shape[is_in_out(base) ? 1 : 0];
    for (const auto& [matrix, shape] : {std::pair{nn::kLoraA, Shape{config_.rank, in}},
                                        std::pair{nn::kLoraB, Shape{out, config_.rank}}}) {
      const StoredTensor* stored = weights_.find(stored_name(layer, matrix));
      if (!stored) refuse_misfit("it has no ", matrix, " for ", layer);
      if (stored->shape != shape) {
        refuse_misfit("its ", matrix, " for ", layer, " is ", stored->shape, ", not ", shape);
      }
      used.insert(stored->name);
    }
  }
  for (const StoredTensor& tensor : weights_.tensors()) {
    if (used.contains(tensor.name)) continue;
    const std::string_view layer = layer_of(tensor.name);
    refuse_misfit("there is no ", layer.empty() ? tensor.name : layer, " to adapt");
  }
}

void Adapter::require_base(const ModelFile& base) const {
  require_fit(base.config());
  AdaptedModel model{.scale = config_.scale()};
  std::map<std::string, nn::ParameterSpec> specs;
  for (nn::ParameterSpec& spec : parameter_specs(base.config())) {
    if (spec.shape.size() == 1) model.vectors.push_back(spec.name);
    if (is_target(adaptable_layer(spec))) model.layers.emplace_back(adaptable_layer(spec));
    if (is_held_in_out(spec, base.config())) spec.transposed = !spec.transposed;
    specs.emplace(spec.name, spec);
  }
  ThreadPool pool;
  model.read = [&](const std::string& name, std::int64_t count) {
    const auto spec = specs.find(name);
    Rows rows = spec == specs.end()
                    ? Rows{weights_.at(concat(kPrefix, name)).shape.back(), values_of(name)}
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
  const StoredTensor& stored = weights_.at(concat(kPrefix, name));
  std::vector<float> values(element_count(stored.shape));
  stored.read(DType::F32, std::as_writable_bytes(std::span(values)));
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail(ErrorKind::InvalidFile, "The tensor ", stored.name, " in ", weights_.source(),
         " is not finite, so its training diverged; train it again at a lower rate.");
  }
  return values;
}

Tensor Adapter::read(std::string_view name, const Device& device) const {
  return tensor(values_of(name), weights_.at(concat(kPrefix, name)).shape, device);
}

bool Adapter::changes(const nn::ParameterSpec& spec) const {
  return is_target(adaptable_layer(spec)) || weights_.find(concat(kPrefix, token_rows_of(spec)));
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
  const std::string_view layer = adaptable_layer(spec);
  const Tensor a = read(concat(layer, '.', nn::kLoraA), device) * config_.scale();
  const Tensor b = read(concat(layer, '.', nn::kLoraB), device);
  const Tensor update =
      is_held_in_out(spec, base) ? matmul(transpose(a), transpose(b)) : matmul(b, a);
  std::ranges::transform(values, update.to_vector<float>(), values.begin(), std::plus());
}

void write_adapter(const Path& folder, const nn::Parameters& parameters, const ModelConfig& base) {
  std::vector<nn::Parameter> matrices;
  for (nn::Parameter parameter : parameters.list()) {
    const std::string& name = parameter.spec.name.insert(0, kPrefix);
    if (!layer_of(name).empty() || name.ends_with(kTokenRows))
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
