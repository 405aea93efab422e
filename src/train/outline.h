#pragma once

#include <weft/train.h>

#include <cstdint>
#include <optional>
#include <string>

#include "data/dataset.h"
#include "train/checkpoint.h"

namespace weft::train {

struct Plan;
class Learner;

/// What a run is going to do.
struct Outline {
  RunRecord record;
  std::int64_t trained_parameters = 0;
  data::DataCounts training{};
  data::DataCounts validation{};
  double epochs = 0;
  std::uint64_t needed_bytes = 0;
  data::Example
      example{};  ///< The first window of a stream with its last target, or the first example.
  std::optional<std::string> example_text{};
  std::string marked_example{};  ///< Its text or its ids, with the targets between ⟦ and ⟧.

  /// A line each on the model, the data and the steps.
  [[nodiscard]] std::string text() const;
};

[[nodiscard]] Outline outline_of(const Plan& plan, const Learner& learner);

/// Prepares the run without a step, and without touching its folder, which it does not need.
[[nodiscard]] Outline dry_run(const Device& device, const TrainOptions& options);

}  // namespace weft::train
