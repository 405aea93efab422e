#include "stop_signal.h"

#include <atomic>
#include <csignal>
#include <ctime>

namespace weft::cli {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM};
// Tools such as `timeout` send a signal twice, which is not a person insisting.
constexpr std::time_t kSecondsToInsist = 2;

std::atomic<std::time_t> first_time = 0;

void handle(int signal) {
  const std::time_t now = std::time(nullptr);  // NOLINT(bugprone-signal-handler): POSIX allows it.
  std::time_t first = 0;
  if (first_time.compare_exchange_strong(first, now) || now - first < kSecondsToInsist) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

StopSignal::StopSignal() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) previous_[i] = std::signal(kSignals[i], handle);
}

StopSignal::~StopSignal() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], previous_[i]);
}

bool StopSignal::came() { return first_time != 0; }

}  // namespace weft::cli
