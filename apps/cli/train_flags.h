#pragma once

#include <weft/train.h>

#include <optional>

#include "flags.h"

namespace weft::cli {

[[nodiscard]] inline Flag optimizer_flag(std::optional<TrainOptimizer>& target) {
  using enum TrainOptimizer;
  return choice_flag(
      "--optimizer", target, {{"adamw", AdamW}, {"muon", Muon}, {"sgd", Sgd}, {"adam", Adam}},
      "The rule of an update (default: adamw; muon when training the modern preset)");
}

}  // namespace weft::cli
