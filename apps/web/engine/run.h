#pragma once

#include <weft/train.h>

#include <cstdint>
#include <exception>
#include <optional>

#include "formats/json.h"

namespace weft::web {

/// A Trainer whose folder lies in the worker's memory.
class Run {
 public:
  Run(const Json& parameters, Device device);

  [[nodiscard]] Json status() const;
  /// Takes a step, and returns the events since the last call.
  [[nodiscard]] Json step();
  /// Puts the model into the folder, as an interrupted `weft train` does. The next step resumes.
  void save();

 private:
  void advance();

  Device device_;
  TrainOptions options_;
  std::optional<Trainer> trainer_;  ///< None after a save, a failure or the end.
  TrainStatus status_;
  std::exception_ptr failure_;
  std::int64_t metrics_read_ = 0;  ///< In bytes.
  std::int64_t samples_read_ = 0;
};

}  // namespace weft::web
