#pragma once

#include <weft/train.h>

#include <cstdint>
#include <optional>
#include <string>

#include "train/checkpoint.h"

namespace weft::train {

struct Plan;
class Stepper;

/// What a run is going to do.
struct Outline {
  RunRecord record;
  std::int64_t training_tokens = 0;
  std::int64_t validation_tokens = 0;
  double epochs = 0;
  std::uint64_t needed_bytes = 0;
  std::vector<std::int32_t>
      example_ids{};  ///< The first sequence to train on, and its last target.
  std::optional<std::string> example_text{};

  /// A line each on the model, the data and the steps.
  [[nodiscard]] std::string text() const;
};

[[nodiscard]] Outline outline_of(const Plan& plan, const Stepper& stepper);

/// Prepares the run without a step, and without touching its folder, which it does not need.
[[nodiscard]] Outline dry_run(const Device& device, const TrainOptions& options);

}  // namespace weft::train
