#include "measure.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

namespace weft::cli {
namespace {

constexpr double kRounds = 7;

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// Runs rounds whose number of calls grows until each takes about `round_seconds`.
class Rounds {
 public:
  Rounds(const Device& device, const std::function<void()>& work, double round_seconds)
      : device_(device), work_(work), round_seconds_(round_seconds) {}

  struct Round {
    double seconds;
    double calls;
  };

  Round run() {
    const auto start = std::chrono::steady_clock::now();
    for (long call = 0; call < std::lround(calls_); ++call) work_();
    device_.synchronize();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    const Round round{taken.count(), calls_};
    calls_ = std::clamp(std::ceil(calls_ * round_seconds_ / round.seconds), 1.0, 4 * calls_);
    return round;
  }

 private:
  const Device& device_;
  const std::function<void()>& work_;
  double round_seconds_;
  double calls_ = 1;
};

}  // namespace

Cost measure(const Device& device, const std::function<void()>& work, const Durations& durations) {
  Rounds rounds(device, work, durations.timed / kRounds);
  for (double spent = 0; spent < durations.warmup;) spent += rounds.run().seconds;

  const DeviceStats before = device.stats();
  std::vector<double> seconds_per_call;
  double calls = 0;
  for (double spent = 0; spent < durations.timed || calls == 0;) {
    const Rounds::Round round = rounds.run();
    seconds_per_call.push_back(round.seconds / round.calls);
    spent += round.seconds;
    calls += round.calls;
  }
  const DeviceStats after = device.stats();
  return {.seconds = median(seconds_per_call),
          .dispatches = static_cast<double>(after.dispatches - before.dispatches) / calls,
          .submissions = static_cast<double>(after.submissions - before.submissions) / calls};
}

}  // namespace weft::cli
