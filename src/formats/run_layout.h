#pragma once

// The names in a run's folder.

#include <array>

#include "base/file.h"

namespace weft {

inline constexpr const char* kLockFile = ".lock";
inline constexpr const char* kRunFile = "run.json";
inline constexpr const char* kMetricsFile = "metrics.jsonl";
inline constexpr const char* kSamplesFile = "samples.jsonl";
inline constexpr const char* kReportFile = "report.html";
inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kCheckpointFolder = "checkpoint";
inline constexpr const char* kStateFile = "state.safetensors";

/// All that a run writes besides its lock and the files of its model.
inline constexpr std::array kRunEntries = {kCheckpointFolder, kRunFile, kMetricsFile, kSamplesFile,
                                           kReportFile};

[[nodiscard]] inline bool holds_run(const Path& folder) {
  return is_file(folder / kCheckpointFolder / kStateFile);
}

}  // namespace weft
