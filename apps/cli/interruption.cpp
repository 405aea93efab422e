#include "interruption.h"

#include <atomic>
#include <csignal>
#include <ctime>

namespace weft::cli {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};
// Tools such as `timeout` send a signal twice, which is not a person insisting.
constexpr std::time_t kSecondsToInsist = 2;

std::atomic<Trainer*> target = nullptr;
std::atomic<int> first_signal = 0;
std::atomic<std::time_t> first_time = 0;

void end_by(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void handle(int signal) {
  const std::time_t now = std::time(nullptr);  // NOLINT(bugprone-signal-handler): POSIX allows it.
  if (std::time_t none = 0; first_time.compare_exchange_strong(none, now)) first_signal = signal;
  if (signal == SIGINT && now - first_time >= kSecondsToInsist) end_by(signal);
  if (Trainer* trainer = target) trainer->cancel();
}

}  // namespace

Interruption::Interruption(Trainer& trainer) {
  target = &trainer;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    previous_[i] = std::signal(kSignals[i], handle);
    const bool is_under_nohup = kSignals[i] == SIGHUP && previous_[i] == SIG_IGN;
    if (is_under_nohup) std::signal(SIGHUP, SIG_IGN);
  }
}

Interruption::~Interruption() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], previous_[i]);
  target = nullptr;
}

void Interruption::obey() { end_by(first_signal); }

}  // namespace weft::cli
