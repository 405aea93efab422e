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

std::atomic<bool> is_unheeded = false;
std::atomic<bool> ends_at_second_press = false;
std::atomic<std::time_t> last_press = 0;

void note_press(int signal) {
  const std::time_t now = std::time(nullptr);
  const bool is_soon = now - last_press < kSecondsToInsist;
  if (is_soon ? ends_at_second_press : is_unheeded) end_by(signal);
  if (!is_unheeded.exchange(true)) last_press = now;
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

CtrlC::CtrlC(bool twice_ends) {
  ends_at_second_press = twice_ends;
  struct sigaction action{};  // Unlike `signal`, without SA_RESTART.
  struct sigaction before{};
  action.sa_handler = note_press;
  ::sigaction(SIGINT, &action, &before);
  previous_ = before.sa_handler;
}

CtrlC::~CtrlC() { std::signal(SIGINT, previous_); }

bool CtrlC::heed() { return is_unheeded.exchange(false); }

void CtrlC::obey() { end_by(SIGINT); }

}  // namespace weft::cli
