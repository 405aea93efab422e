#pragma once

#include <weft/device.h>

#include <functional>

namespace weft::cli {

/// How long a benchmark runs. A GPU needs seconds of work to reach its full clock rate.
struct Durations {
  double warmup = 3;
  double timed = 2;
};

/// What one call of some work costs.
struct Cost {
  double seconds = 0;  ///< The median over the rounds.
  double dispatches = 0;
  double submissions = 0;
};

/// Calls `work`, which need not wait for the device, in rounds of many calls, and waits only at
/// the end of each round. The caller has run it once, so that nothing is left to compile.
[[nodiscard]] Cost measure(const Device& device, const std::function<void()>& work,
                           const Durations& durations);

}  // namespace weft::cli
