#include "train/trained_model.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "models/adapter.h"
#include "models/precision.h"
#include "models/weight_types.h"

namespace weft::train {
namespace {

/// Whether its rows are looked up or give logits, so that it is no map between hidden states.
bool is_table(const nn::Parameter& parameter) {
  constexpr std::array kTables{"wte.", "wpe.", "embed_tokens", "lm_head."};
  return std::ranges::any_of(kTables, [&](const char* table) {
    return parameter.spec.name.find(table) != std::string::npos;
  });
}

}  // namespace

Precision usual_precision(const Device& device, bool is_lora, const ModelOptions& held,
                          const Path& base) {
  const DeviceInfo& info = device.info();
  const bool has_bytes =
      info.kind != DeviceKind::Cpu && std::ranges::count(info.features, "int8-dot") > 0;
  if (!is_lora || !has_bytes || held.dtype) return device.fastest_precision();
  const bool is_quantised =
      held.quantization || (!base.empty() && models::is_quantised(models::ModelFile::open(base)));
  return is_quantised ? Precision::Mixed : device.fastest_precision();
}

Precision run_precision(Precision precision, const ModelOptions& held, const Path& base) {
  if (precision != Precision::Mixed || held.dtype == DType::F16) return precision;
  if (held.quantization || held.dtype == DType::BF16) return Precision::MixedBf16;
  const bool fits_f16 =
      base.empty() || models::model_dtype(models::ModelFile::open(base)) == DType::F16;
  return fits_f16 ? Precision::Mixed : Precision::MixedBf16;
}

ModelOptions asked_weights(const std::optional<std::string>& type) {
  return type ? models::weights_of_type(*type) : ModelOptions();
}

ModelOptions base_options(const RunSettings& settings, const Path& base) {
  if (!settings.lora) return {.for_training = true};
  return frozen_base(asked_weights(settings.type), settings.precision, base);
}

ModelOptions frozen_base(ModelOptions asked, Precision precision, const Path& base) {
  // Mixed precision would narrow a base in f32 again at each step. A GGUF's blocks stay as they
  // are.
  const bool is_open = !asked.dtype && !asked.quantization;
  if (is_open && precision != Precision::F32 &&
      (base.empty() || is_folder(models::ModelPaths::resolve(base.string(), "").base))) {
    asked.dtype = operand_type(precision);
  }
  return asked;
}

LanguageModel initial_model(const RunSettings& settings, LanguageModel start) {
  LanguageModel model = std::move(start);
  if (settings.lora && !model.parameters().lora()) {
    const auto tokens = settings.lora_tokens.value_or(std::vector<std::int32_t>());
    model = model.with_lora(
        {.rank = *settings.lora,
         .alpha = settings.lora_alpha.value_or(0),
         .targets = settings.lora_targets.value_or(std::vector<std::string>()),
         .base = settings.model.value_or(""),
         .tokens = tokens,
         .head_tokens = model.config().tied_head ? std::vector<std::int32_t>() : tokens,
         .dropout = static_cast<float>(settings.lora_dropout.value_or(0)),
         .whole = settings.lora_whole.value_or(std::vector<std::string>()),
         .added_tokens = settings.vocabulary - model.config().vocabulary},
        settings.seed);
  }
  if (settings.freeze) {
    for (const std::string& pattern : *settings.freeze) model.parameters().freeze(pattern);
    require(!model.parameters().trainable().empty(),
            "`freeze` leaves nothing to train; name less.");
  }
  return model;
}

optim::Rule update_rule(TrainOptimizer optimizer, const optim::AdamW& adamw,
                        const LanguageModel& model) {
  switch (optimizer) {
    case TrainOptimizer::AdamW: return adamw;
    case TrainOptimizer::Adam:
      return optim::Adam{adamw.beta1, adamw.beta2, adamw.epsilon, adamw.weight_decay};
    case TrainOptimizer::Sgd:
      return optim::Sgd{.momentum = adamw.beta1, .weight_decay = adamw.weight_decay};
    case TrainOptimizer::Muon: break;
  }
  optim::Muon muon{.weight_decay = adamw.weight_decay, .others = adamw};
  for (const nn::Parameter& parameter : model.parameters().list()) {
    if (!parameter.frozen && is_table(parameter)) muon.exempt.push_back(parameter.variable);
  }
  return muon;
}

}  // namespace weft::train
