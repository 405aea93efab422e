#include "stop_signal.h"

#include <atomic>
#include <ctime>

namespace weft::cli {
namespace {

using platform::end_by;
using platform::Signal;

// Tools such as `timeout` send a signal twice, which is not a person insisting.
constexpr std::time_t kSecondsToInsist = 2;

std::atomic<void (*)()> reaction = nullptr;
std::atomic<Signal> first_signal = Signal::Interrupt;
std::atomic<std::time_t> first_time = 0;

void note_stop(Signal signal) {
  const std::time_t now = std::time(nullptr);
  if (std::time_t none = 0; first_time.compare_exchange_strong(none, now)) first_signal = signal;
  if (signal == Signal::Interrupt && now - first_time >= kSecondsToInsist) end_by(signal);
  if (const auto react = reaction.load()) react();
}

std::array<platform::SignalHandler, 3> handle_stops(void (*react)()) {
  reaction = react;
  return {{{Signal::Interrupt, note_stop},
           {Signal::Terminate, note_stop},
           {Signal::HangUp, note_stop}}};
}

std::atomic<bool> is_unheeded = false;
std::atomic<bool> ends_at_second_press = false;
std::atomic<std::time_t> last_press = 0;

void note_press(Signal signal) {
  const std::time_t now = std::time(nullptr);
  const bool is_soon = now - last_press < kSecondsToInsist;
  if (is_soon ? ends_at_second_press : is_unheeded) end_by(signal);
  if (!is_unheeded.exchange(true)) last_press = now;
}

}  // namespace

StopSignal::StopSignal(void (*react)()) : handlers_(handle_stops(react)) {}

bool StopSignal::came() { return first_time != 0; }

void StopSignal::obey() { end_by(first_signal); }

CtrlC::CtrlC(bool twice_ends)
    : handler_(Signal::Interrupt, note_press, platform::WaitingRead::Fails) {
  ends_at_second_press = twice_ends;
}

bool CtrlC::heed() { return is_unheeded.exchange(false); }

void CtrlC::obey() { end_by(Signal::Interrupt); }

}  // namespace weft::cli
