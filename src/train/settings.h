#pragma once

#include <weft/train.h>

#include <cstdint>
#include <string>
#include <vector>

#include "formats/json.h"

namespace weft::train {

/// The value of `tokenizer` that asks for the data's own characters.
inline constexpr const char* kCharacters = "char";

/// Refuses values out of range, and settings that contradict each other. It reads no file.
void check(const TrainOptions& options);

/// `given`, with the paths that exist made absolute so that a run resumes from any folder.
[[nodiscard]] TrainSettings with_absolute_paths(TrainSettings given);

/// `given`, completed by the recipe of its preset or by the defaults for fine-tuning. Left open are
/// those settings that depend on the model, the data or the device.
[[nodiscard]] TrainSettings with_recipe(TrainSettings given);

/// Completes the length and what depends on it, for an epoch of `windows` sequences.
void settle_length(TrainSettings& settings, std::int64_t windows);

/// The settings of a resumed run: `saved`, with those of `given` that may change. Any other
/// difference is refused by name.
[[nodiscard]] TrainSettings with_changes(TrainSettings saved, const TrainSettings& given);

/// "--steps 10 → 20" for each setting that differs.
[[nodiscard]] std::vector<std::string> differences(const TrainSettings& before,
                                                   const TrainSettings& after);

/// Every setting under its name; null for those left out.
[[nodiscard]] Json to_json(const TrainSettings& settings);
[[nodiscard]] TrainSettings settings_from_json(const Json& json);
/// A value of `to_json`, as the user would type it.
[[nodiscard]] std::string setting_text(const Json& value);

}  // namespace weft::train
