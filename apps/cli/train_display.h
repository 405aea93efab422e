#pragma once

#include <weft/train.h>

#include <cstdint>
#include <string>
#include <vector>

#include "terminal.h"

namespace weft::cli {

/// Shows a run on stderr: a live line, and above it each evaluation and sample.
class TrainDisplay {
 public:
  TrainDisplay(Device device, const TrainStatus& start);

  void show(const TrainStatus& status);

 private:
  void remember(double loss);
  [[nodiscard]] std::string curve() const;

  Device device_;
  LiveLine line_;
  std::int64_t step_;
  std::int64_t evaluated_step_;
  std::int64_t sampled_step_;
  /// The mean loss of each span of `span_steps_` steps. The last span has `last_span_steps_`.
  std::vector<double> means_;
  std::int64_t span_steps_ = 1;
  std::int64_t last_span_steps_ = 1;
};

}  // namespace weft::cli
