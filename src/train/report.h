#pragma once

#include <string>

#include "train/checkpoint.h"
#include "train/history.h"

namespace weft::train {

/// A page with the run's curves, samples and settings. It has no script and loads nothing.
[[nodiscard]] std::string report_html(const Path& folder, const RunRecord& record,
                                      const Progress& progress, const History& history);

}  // namespace weft::train
