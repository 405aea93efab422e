#include "models/adapter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "formats/diagnose.h"
#include "formats/json_file.h"
#include "formats/model_folder.h"
#include "models/adapter_config.h"
#include "models/family.h"
#include "models/gguf_adapter.h"
#include "models/layers/experts.h"
#include "nn/low_rank.h"
#include "nn/parameter_file.h"

namespace weft::models {
namespace {

/// The shapes of A and B for a parameter's layer.
std::array<Shape, 2> update_shapes(const nn::ParameterSpec& spec, const ModelConfig& base,
                                   const nn::LoraConfig& lora) {
  if (!is_experts(spec)) {
    return {Shape{lora.rank, spec.shape[has_row_per_input(spec, base) ? 0 : 1]},
            Shape{spec.shape[has_row_per_input(spec, base) ? 1 : 0], lora.rank}};
  }
  const std::string layer = adaptable_layer(spec);
  const std::int64_t ranks = spec.shape[0] * nn::for_experts(lora, layer, spec.shape[0]).rank;
  return {Shape{ranks, spec.shape[2]}, Shape{spec.shape[1] * (layer == spec.name ? 1 : 2), ranks}};
}

/// The name of the rows that an adapter may have in place of some of this table's.
std::string token_rows_of(std::string_view table) {
  return concat(table.substr(0, table.rfind('.') + 1), kTokenRows);
}

std::string embedding_of(const ModelConfig& base) {
  return std::string(family_of(base).facts().embedding);
}

bool is_tied_head(std::string_view name, const ModelConfig& base) {
  return base.tied_head && name == kHeadWeight;
}

std::string fingerprint_in(const Safetensors& weights) {
  const auto found = weights.metadata().find(kFingerprintKey);
  return found == weights.metadata().end() ? "" : found->second;
}

}  // namespace

Adapter Adapter::open(const Path& path, const ModelConfig& base) {
  return is_gguf(path) ? read_gguf_adapter(Gguf::open(path), base) : open(path);
}

Adapter Adapter::open(const Path& folder) {
  if (!is_adapter(folder)) {
    fail(ErrorKind::Io, folder, " is not a folder with an ", kAdapterConfig,
         "; name a LoRA in PEFT's format, or a GGUF file of one.");
  }
  const Path pickle = folder / "adapter_model.bin";
  if (!is_file(folder / kAdapterWeights) && is_file(pickle)) refuse_pickle(pickle.string());
  return {read_json_file(folder / kAdapterConfig), Safetensors::open(folder / kAdapterWeights),
          folder.string()};
}

Adapter::Adapter(const Json& config, const Safetensors& weights, std::string name)
    : Adapter(config, weights, fingerprint_in(weights), std::move(name)) {}

Adapter::Adapter(const Json& config, TensorFile weights, std::string fingerprint, std::string name)
    : name_(std::move(name)),
      weights_(std::move(weights)),
      fingerprint_(std::move(fingerprint)),
      stored_names_(stored_names_of(weights_, config)),
      config_(read_adapter_config(config, weights_, stored_names_,
                                  concat("The ", kAdapterConfig, " of ", name_))),
      targets_(config_.targets.begin(), config_.targets.end()),
      takes_any_base_(config.get(kAnyBaseKey, false)) {}

nn::LoraConfig Adapter::config_for(const ModelConfig& base) const {
  nn::LoraConfig config = config_;
  config.added_tokens = vocabulary(base) - base.vocabulary;
  std::erase_if(config.copies, [&](const auto& copy) {
    return copy_of(copy.first, base) != nn::copy_name(copy.first);
  });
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
  if (nn::trains_whole(config_, layer)) return false;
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

std::int64_t Adapter::vocabulary(const ModelConfig& base) const {
  const StoredTensor* embedding = find(nn::copy_name(embedding_of(base)));
  return embedding && !embedding->shape.empty() ? embedding->shape[0] : base.vocabulary;
}

// An embedding that is not trained is loaded over the base's, and so changes a tied head too.
std::string Adapter::copy_of(const std::string& name, const ModelConfig& base) const {
  const auto embedding = config_.copies.find(embedding_of(base));
  const bool follows = is_tied_head(name, base) && !nn::trains_whole(config_, kHeadScope) &&
                       embedding != config_.copies.end() && !embedding->second.trains;
  if (follows) return nn::copy_name(embedding->first);
  return config_.copies.contains(name) ? nn::copy_name(name) : "";
}

void Adapter::require_fit(const ModelConfig& base) const {
  std::set<std::string> used;
  const auto use = [&](const std::string& name, const Shape& shape) {
    const StoredTensor* stored = find(name);
    if (!stored) refuse_misfit("it has no ", name);
    if (stored->shape != shape)
      refuse_misfit("its ", stored->name, " is ", stored->shape, ", not ", shape);
    used.insert(stored->name);
  };
  for (nn::ParameterSpec spec : adaptable_specs(base)) {
    const bool is_table = is_token_table(spec.name);
    if (is_table) spec.shape[0] = vocabulary(base);
    if (is_table && spec.shape[0] != base.vocabulary && copy_of(spec.name, base).empty())
      refuse_misfit("it has ", spec.shape[0], " tokens, and no ", spec.name, " for them");
    if (config_.copies.contains(spec.name) || names_module(config_.whole, spec.name))
      use(nn::copy_name(spec.name), spec.shape);

    const std::vector<std::int32_t>& ids = replaced_tokens(config_, spec.name);
    if (is_table && !is_tied_head(spec.name, base) && !ids.empty()) {
      if (!std::ranges::all_of(ids, [&](std::int32_t id) { return id >= 0 && id < spec.shape[0]; }))
        refuse_misfit("its ", kTokensKey, " do not match ", spec.name);
      use(token_rows_of(spec.name), {std::ssize(ids), base.width});
    }

    const std::string layer = adaptable_layer(spec);
    if (!is_target(layer)) continue;
    const auto [a, b] = update_shapes(spec, base, config_);
    use(concat(layer, '.', nn::kLoraA), a);
    use(concat(layer, '.', nn::kLoraB), b);
  }
  for (const auto& [name, stored_name] : stored_names_) {
    if (used.contains(stored_name)) continue;
    const std::string_view layer = layer_of(name);
    refuse_misfit("there is no ", layer.empty() ? stored_name : layer, " to adapt");
  }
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

Tensor Adapter::tensor_of(std::string_view name, const Device& device) const {
  return tensor(values_of(name), at(name).shape, device);
}

Tensor Adapter::read(const nn::ParameterSpec& spec, const Device& device) const {
  const StoredTensor& stored = at(spec.name);
  const auto copy = config_.copies.find(nn::original_name(spec.name));
  for (const DType half : {DType::BF16, DType::F16}) {
    if (copy != config_.copies.end() && !copy->second.trains && stored.holds(half))
      return from_bytes(stored.read(half), stored.shape, half, device);
  }
  const Tensor values = tensor_of(spec.name, device);
  return spec.transposed ? transpose(values) : values;
}

std::optional<Update> Adapter::update_of(const nn::ParameterSpec& spec, const ModelConfig& base,
                                         const Device& device) const {
  const std::string layer = adaptable_layer(spec);
  if (!is_target(layer)) return std::nullopt;
  const Tensor a = tensor_of(concat(layer, '.', nn::kLoraA), device);
  const Tensor b = tensor_of(concat(layer, '.', nn::kLoraB), device);
  if (!is_experts(spec)) {
    return Update{reshape(a * config_.scale(), {1, -1, a.size(1)}), reshape(b, {1, b.size(0), -1})};
  }
  const std::int64_t experts = spec.shape[0];
  const double scale = nn::for_experts(config_, layer, experts).scale();
  return Update{reshape(a * scale, {experts, -1, a.size(1)}), update_of_experts(spec, base, b)};
}

ModelConfig Adapter::merged_config(const ModelConfig& base) const {
  ModelConfig config = base;
  config.vocabulary = vocabulary(base);
  const std::string embedding = embedding_of(base);
  config.tied_head = base.tied_head && !is_target(kHeadScope) &&
                     !is_target(embedding.substr(0, embedding.rfind('.'))) &&
                     copy_of(embedding, base) == copy_of(std::string(kHeadWeight), base);
  return config;
}

bool Adapter::changes(const nn::ParameterSpec& spec, const ModelConfig& base) const {
  return is_target(adaptable_layer(spec)) || find(token_rows_of(spec.name)) ||
         config_.copies.contains(spec.name) || is_tied_head(spec.name, base);
}

std::vector<float> Adapter::merged(const nn::ParameterSpec& spec, const ModelFile& base,
                                   const Device& device, ThreadPool& pool) const {
  const ModelConfig& config = base.config();
  const nn::ParameterSpec origin = origin_of(spec, config);
  std::vector<float> values;
  if (const std::string copy = copy_of(spec.name, config); copy.empty()) {
    values = base.read(origin, DType::F32, pool).values();
  } else {
    const Tensor stored = tensor_of(copy, device);
    values = (spec.transposed ? transpose(stored) : stored).to_vector<float>();
  }
  if (const std::string name = token_rows_of(origin.name); find(name)) {
    const std::vector<float> rows = values_of(name);
    auto row = rows.begin();
    for (const std::int32_t id : replaced_tokens(config_, name)) {
      std::copy_n(row, config.width, values.begin() + (id * config.width));
      row += config.width;
    }
  }
  if (const std::optional<Update> update = update_of(spec, config, device)) {
    const bool is_in_out = !is_experts(spec) && has_row_per_input(spec, config) != spec.transposed;
    const Tensor sum = is_in_out ? matmul(transpose(update->a, 1, 2), transpose(update->b, 1, 2))
                                 : matmul(update->b, update->a);
    std::ranges::transform(values, sum.to_vector<float>(), values.begin(), std::plus());
  }
  return values;
}

nn::ParameterSpec origin_of(nn::ParameterSpec spec, const ModelConfig& base) {
  if (is_token_table(spec.name)) spec.shape[0] = base.vocabulary;
  if (is_tied_head(spec.name, base)) spec.name = embedding_of(base);
  return spec;
}

void write_adapter(const Path& folder, const nn::Parameters& parameters, const ModelConfig& base,
                   const std::string& origin) {
  std::vector<nn::Parameter> own;
  for (nn::Parameter parameter : parameters.list()) {
    std::string& name = parameter.spec.name;
    if (layer_of(name).empty() && !name.ends_with(kTokenRows) && nn::original_name(name).empty())
      continue;
    name = stored_name_of(name, parameters);
    own.push_back(std::move(parameter));
  }
  nn::write_parameters(folder / kAdapterWeights, own, DType::F32,
                       {{kFingerprintKey, fingerprint_text(parameters, base)}});

  // PEFT cannot open a GGUF file, so it is told the model on the hub, and Weft keeps both names.
  Json config = adapter_config_json(parameters, base);
  const std::string& file = parameters.lora().value().base;
  if (!origin.empty() && (is_gguf(file) || file.find(':') != std::string::npos)) {
    config.set(kAdapterBaseKey, origin);
    write_file(folder / kAdapterBaseFile, Json::object({{origin, file}}).dump(2) + '\n');
  } else {
    remove_entry(folder / kAdapterBaseFile);
  }
  write_file(folder / kAdapterConfig, config.dump(2) + '\n');
}

void remove_adapter(const Path& folder) {
  std::error_code ignored;
  for (const char* name : {kAdapterConfig, kAdapterWeights, kAdapterBaseFile})
    std::filesystem::remove(folder / name, ignored);
}

}  // namespace weft::models
