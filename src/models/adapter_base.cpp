// Whether a model is the base of an adapter, by the adapter's fingerprint of it.

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "formats/adapter_folder.h"
#include "models/adapter.h"
#include "models/adapter_config.h"
#include "models/family.h"
#include "nn/low_rank.h"

namespace weft::models {
namespace {

/// Adds a parameter to those that the fingerprint samples, if it is a vector that both formats hold
/// exactly, or a matrix of the blocks that is adapted.
void offer(const nn::ParameterSpec& spec, const ModelConfig& base, bool is_adapted,
           AdaptedModel& model) {
  if (spec.shape.size() == 2 && is_adapted && !is_token_table(spec.name))
    model.layers.push_back(adaptable_layer(spec));
  if (spec.shape.size() == 1 &&
      family_of(base).placements(base, spec, FileFormat::Gguf)[0].values ==
          Placement::Values::Same) {
    model.vectors.push_back(spec.name);
  }
}

/// Whether a parameter's `held_shape` has a row for each input of its layer.
bool is_held_in_out(const nn::ParameterSpec& spec, const ModelConfig& base) {
  const bool is_adapters = spec.name.ends_with(nn::kLoraA) || spec.name.ends_with(nn::kLoraB);
  return spec.shape.size() == 2 && !is_adapters && has_row_per_input(spec, base) != spec.transposed;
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

}  // namespace

std::string fingerprint_text(const nn::Parameters& adapted, const ModelConfig& base) {
  return fingerprint_of(adapted_model(adapted, base)).dump();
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
  if (takes_any_base_ || fingerprint_.empty()) return;
  const auto cause = mismatch(Json::parse(fingerprint_, weights_.source()), model);
  if (!cause) return;
  fail(ErrorKind::InvalidFile, "This model is not the base of the adapter in ", name_, ": ", *cause,
       "; use the model that it was trained on", config_.base.empty() ? "" : ", ", config_.base,
       ", or set \"", kAnyBaseKey, "\": true in its ", kAdapterConfig, '.');
}

}  // namespace weft::models
