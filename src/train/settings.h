#pragma once

#include <weft/train.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "formats/json.h"
#include "train/run_settings.h"

namespace weft::train {

/// Far beyond any run, and small enough that no count of steps or tokens overflows.
inline constexpr double kMostSteps = 2e9;

/// Refuses values that are out of range or misspelt.
void check_values(const TrainSettings& settings);
/// Also refuses settings that contradict each other. It reads no file.
void check(const TrainOptions& options);

/// `given`, with the paths that exist made absolute so that a run resumes from any folder.
[[nodiscard]] TrainSettings with_absolute_paths(TrainSettings given);

/// The settings of a run whose folder has moved: each input that is gone is looked for where it
/// would be had it moved along.
[[nodiscard]] TrainSettings with_moved_paths(TrainSettings saved, const Path& from, const Path& to);

/// Gives each setting that is left out its value in `defaults`.
void fill(TrainSettings& settings, const TrainSettings& defaults);

/// The settings of a resumed run: `saved`, with those of `given` that may change. Any other
/// difference is refused by name.
[[nodiscard]] TrainSettings with_changes(TrainSettings saved, const TrainSettings& given);

/// Throws if a setting that every run has is still open.
[[nodiscard]] RunSettings resolved(const TrainSettings& settings);
[[nodiscard]] TrainSettings as_given(const RunSettings& run);

/// "`steps` 10 → 20" for each setting that differs.
[[nodiscard]] std::vector<std::string> differences(const RunSettings& before,
                                                   const RunSettings& after);

/// Every setting under its name; null for those left out.
[[nodiscard]] Json to_json(const TrainSettings& settings);
[[nodiscard]] TrainSettings settings_from_json(const Json& json);
/// The same for a run that has begun, so one that is missing or unknown is refused.
[[nodiscard]] RunSettings saved_settings(const Json& json);
/// A value of `to_json`, as the user would type it.
[[nodiscard]] std::string setting_text(const Json& value);

}  // namespace weft::train
