#include <weft/language_model.h>

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "models/family.h"
#include "models/limits.h"

namespace weft {
namespace {

using models::Preset, models::require_size, models::require_within;

std::vector<Preset> presets() {
  std::vector<Preset> all;
  for (const auto& family : models::families())
    std::ranges::copy(family->presets(), std::back_inserter(all));
  return all;
}

void validate_generation(const ModelConfig& config) {
  const SamplingDefaults& sampling = config.sampling;
  require_within("temperature", sampling.temperature, 0, 100);
  require_within("top_p", sampling.top_p, 0, 1);
  require_within("min_p", sampling.min_p, 0, 1);
  require_within("repetition_penalty", sampling.repeat_penalty, 0.01F, 100);
  require(std::ssize(config.eos_ids) <= limits::kEndIds, "A model has at most ", limits::kEndIds,
          " end-of-text ids, not ", config.eos_ids.size(), '.');
}

}  // namespace

ModelConfig ModelConfig::preset(std::string_view name) {
  std::string names;
  for (const Preset& preset : presets()) {
    if (preset.name == name) return preset.config;
    names += concat(names.empty() ? "" : ", ", preset.name);
  }
  fail(ErrorKind::InvalidArgument, "There is no preset \"", name, "\"; choose one of ", names, '.');
}

std::vector<std::string> ModelConfig::preset_names() {
  std::vector<std::string> names;
  for (const Preset& preset : presets()) names.emplace_back(preset.name);
  return names;
}

void ModelConfig::validate() const {
  const models::Family& family = models::family_of(*this);
  require_size("number of layers", layers, limits::kLayers);
  require_size("number of heads", heads, limits::kHeads);
  require_size("width", width, limits::kWidth);
  if (hidden != 0) require_size("MLP width", hidden, limits::kMlpWidth);
  require_size("context", context, limits::kContext);
  require_size("vocabulary", vocabulary, limits::kVocabulary);
  require(head_size != 0 || width % heads == 0, "A model's width, ", width,
          ", must be a multiple of its ", heads, " heads.");
  require(std::isfinite(norm_epsilon) && norm_epsilon > 0,
          "A model's norm epsilon must be positive, not ", norm_epsilon, '.');
  validate_generation(*this);
  family.validate(*this);
}

std::int64_t ModelConfig::parameter_count() const {
  std::int64_t count = 0;
  for (const nn::ParameterSpec& spec : models::parameter_specs(*this))
    count += element_count(spec.shape);
  return count;
}

}  // namespace weft
