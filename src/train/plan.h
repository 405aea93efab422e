#pragma once

#include <weft/tokenizer.h>
#include <weft/train.h>

#include <optional>
#include <vector>

#include "data/dataset.h"
#include "train/checkpoint.h"

namespace weft::train {

/// A run with its data read and every setting settled, but for a micro-batch left to be chosen.
struct Plan {
  RunRecord record;
  std::optional<Tokenizer> tokenizer;
  data::Dataset data;
  Path base;  ///< The model to start from, unless it is random or all in the checkpoint.
  std::optional<LanguageModel> loaded_base;  ///< Set if planning had to load that.
  std::vector<Path> inputs;
  std::optional<Checkpoint> checkpoint;  ///< Of a run that is resumed.

  [[nodiscard]] const RunSettings& settings() const { return record.settings; }
  [[nodiscard]] optim::Schedule schedule() const;
  /// Whether it resumes on the device that it was saved on.
  [[nodiscard]] bool stays_on_device() const;
};

/// Writes nothing but the token cache.
[[nodiscard]] Plan make_plan(const TrainOptions& options, const Device& device);

}  // namespace weft::train
