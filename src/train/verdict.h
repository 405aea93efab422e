#pragma once

// Whether a run has a result. A model is one only if it is better than no training at all.

#include <string>

#include "train/checkpoint.h"

namespace weft::train {

/// Whether the model that had `evaluation` is better than what the run began with.
[[nodiscard]] bool improves(const RunRecord& record, const Progress& progress,
                            const Evaluation& evaluation);

/// Whether the run has a model to offer: its best, or the latest if none has been evaluated.
[[nodiscard]] bool has_result(const RunRecord& record, const Progress& progress);

/// Why a run has none, and what may help, as the two halves of a sentence.
struct Verdict {
  std::string cause;
  std::string remedy;
};
[[nodiscard]] Verdict why_no_result(const RunRecord& record, const Progress& progress);

}  // namespace weft::train
