#pragma once

// The defaults of a run's settings.

#include <weft/train.h>

#include <cstdint>
#include <string_view>

namespace weft::train {

/// `given`, completed by the recipe of its preset, or by the defaults for fine-tuning a model of
/// that `architecture`. Left open are the settings that depend on the data or the device.
[[nodiscard]] TrainSettings with_recipe(TrainSettings given, std::string_view architecture = {});

/// Whether the preset is for the data's characters, unless another tokenizer is named.
[[nodiscard]] bool is_for_characters(std::string_view preset);

/// Completes the batch, the length and what depends on them, for an epoch of `rows` sequences.
void settle_length(TrainSettings& settings, std::int64_t rows);

}  // namespace weft::train
