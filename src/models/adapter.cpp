#include "models/adapter.h"

#include <weft/tokenizer.h>

#include <algorithm>
#include <array>
#include <cmath>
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
#include "nn/low_rank.h"
#include "nn/parameter_file.h"
#include "nn/pattern.h"

namespace weft::models {
namespace {

/// PEFT wraps a model twice.
constexpr std::string_view kPrefix = "base_model.model.";

/// Settings that may be on or hold a list: those that are read here, and those that matter only to
/// PEFT's own training and book-keeping.
constexpr auto kUnderstood = std::to_array<std::string_view>(
    {"auto_mapping", "eva_config", "exclude_modules", "fan_in_fan_out", "inference_mode",
     "init_lora_weights", "layers_pattern", "layers_to_transform", "runtime_config",
     "target_modules", "use_rslora"});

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
  require_at_most(kMostPerBlock * limits::kLayers, weights.tensors().size(), weights.source(),
                  "tensors in an adapter");
  std::set<std::string> layers;
  for (const StoredTensor& tensor : weights.tensors()) {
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
    if (!used.contains(tensor.name))
      refuse_misfit("there is no ", layer_of(tensor.name), " to adapt");
  }
}

Tensor Adapter::read(std::string_view name, const Device& device) const {
  const StoredTensor& stored = weights_.at(concat(kPrefix, name));
  std::vector<float> values(element_count(stored.shape));
  stored.read(DType::F32, std::as_writable_bytes(std::span(values)));
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail(ErrorKind::InvalidFile, "The tensor ", stored.name, " in ", weights_.source(),
         " is not finite, so its training diverged; train it again at a lower rate.");
  }
  return tensor(values, stored.shape, device);
}

Tensor Adapter::update_of(const nn::ParameterSpec& spec, const ModelConfig& base,
                          const Device& device) const {
  const std::string_view layer = adaptable_layer(spec);
  if (!is_target(layer)) return {};
  const Tensor a = read(concat(layer, '.', nn::kLoraA), device) * config_.scale();
  const Tensor b = read(concat(layer, '.', nn::kLoraB), device);
  return is_in_out(base) == spec.transposed ? matmul(b, a) : matmul(transpose(a), transpose(b));
}

void write_adapter(const Path& folder, const nn::Parameters& parameters, const ModelConfig& base) {
  std::vector<nn::Parameter> matrices;
  for (nn::Parameter parameter : parameters.list()) {
    parameter.spec.name.insert(0, kPrefix);
    if (!layer_of(parameter.spec.name).empty()) matrices.push_back(std::move(parameter));
  }
  nn::write_parameters(folder / kAdapterWeights, matrices, DType::F32);

  const nn::LoraConfig& lora = parameters.lora().value();
  const Json config = Json::object({{"peft_type", "LORA"},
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
  write_file(folder / kAdapterConfig, config.dump(2) + '\n');
}

void remove_adapter(const Path& folder) {
  std::error_code ignored;
  std::filesystem::remove(folder / kAdapterConfig, ignored);
  std::filesystem::remove(folder / kAdapterWeights, ignored);
}

ModelPaths ModelPaths::resolve(const std::string& model, const std::string& adapter) {
  const Path path = resolve_model(model);
  if (adapter.empty())
    return is_adapter(path) ? ModelPaths{resolve_base(path), path} : ModelPaths{path, {}};
  require(!is_adapter(path), model, " is an adapter itself, so it takes no other; merge it first ",
          "with weft convert.");
  return {path, resolve_model(adapter)};
}

const Path& ModelPaths::tokenizer() const {
  return adapter && Tokenizer::is_in(adapter->string()) ? *adapter : base;
}

}  // namespace weft::models
