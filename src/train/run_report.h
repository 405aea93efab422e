#pragma once

#include <optional>

#include "report/report.h"
#include "train/comparison.h"
#include "train/history.h"

namespace weft::train {

/// What the report of the run in `folder` shows.
[[nodiscard]] report::Contents report_of(const Path& folder, const RunRecord& record,
                                         const Progress& progress, const History& history,
                                         const std::optional<Comparison>& comparison);

}  // namespace weft::train
