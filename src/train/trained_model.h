#pragma once

// The model that a run trains, and the rule that updates it.

#include <weft/language_model.h>
#include <weft/optim.h>
#include <weft/train.h>

#include <string_view>

#include "base/file.h"
#include "ops/leeway.h"
#include "train/run_settings.h"

namespace weft::train {

/// What a run takes unless it is told: mixed where the device has matrix units, or can multiply in
/// bytes by the quantised base of an adapter.
[[nodiscard]] Precision usual_precision(const Device& device, bool is_lora,
                                        const ModelOptions& held, const Path& base);

/// Only a quantised base has any use for it.
[[nodiscard]] constexpr ops::Leeway training_leeway(Precision precision) {
  return precision == Precision::F32 ? ops::Leeway::None : ops::Leeway::Bytes;
}

/// `precision` as a run takes it: `Mixed` means bf16, unless the model is fresh or is known to fit
/// f16 because it is held or stored so. A fresh one has no `base`.
[[nodiscard]] Precision run_precision(Precision precision, const ModelOptions& held,
                                      const Path& base);

/// How the setting `type` asks for the base of an adapter to be held.
[[nodiscard]] ModelOptions asked_weights(const std::optional<std::string>& type);

/// How to hold the base of an adapter, where `asked` leaves that open. A random one has no path.
[[nodiscard]] ModelOptions frozen_base(ModelOptions asked, Precision precision, const Path& base);

/// Whether resuming needs the base: a checkpoint leaves out what is frozen, and DPO compares with
/// it.
template <class Settings>
[[nodiscard]] bool needs_base(const Settings& settings) {
  return settings.model && (settings.lora || settings.freeze || settings.dpo_beta);
}

/// How a run holds the model that it starts from.
[[nodiscard]] ModelOptions base_options(const RunSettings& settings, const Path& base);

/// The model before the first step: `start` with the adapter and the frozen parameters that the
/// settings ask for.
[[nodiscard]] LanguageModel initial_model(const RunSettings& settings, LanguageModel start);

/// `adamw` gives Adam its settings too, SGD its momentum by `beta1`, and all their weight decay.
/// Under Muon it updates the embeddings, the head and what is not a matrix.
[[nodiscard]] optim::Rule update_rule(TrainOptimizer optimizer, const optim::AdamW& adamw,
                                      const LanguageModel& model);

}  // namespace weft::train
