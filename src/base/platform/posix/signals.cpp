#include "base/platform/signals.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "base/platform/console.h"
#include "base/platform/mapping.h"

namespace weft::platform {
namespace {

using Action = struct sigaction;

/// These are in the order of `Signal`.
constexpr std::array kNumbers{SIGINT, SIGTERM, SIGHUP};
std::array<std::atomic<SignalHandler::Handle>, kNumbers.size()> handles{};

std::size_t place_of(Signal signal) { return static_cast<std::size_t>(signal); }
int number_of(Signal signal) { return kNumbers[place_of(signal)]; }

void dispatch(int number) {
  for (std::size_t i = 0; i < kNumbers.size(); ++i) {
    const SignalHandler::Handle handle = handles[i];
    if (kNumbers[i] == number && handle) handle(static_cast<Signal>(i));
  }
}

auto action_of(Signal signal) {
  Action action{};
  ::sigaction(number_of(signal), nullptr, &action);
  return action.sa_handler;
}

void on_bus_error(int number, siginfo_t* fault, void* /*context*/) {
  const std::string_view complaint = Mapping::complaint_at(fault->si_addr);
  if (complaint.empty()) {
    std::signal(number, SIG_DFL);
    std::raise(number);
    return;
  }
  // Several threads may be reading the file. One tells of it, and the others wait for the end.
  static std::atomic<bool> is_told = false;
  while (is_told.exchange(true)) ::pause();
  for (const std::string_view part : std::array<std::string_view, 3>{"weft: ", complaint, "\n"}) {
    if (write_to(Stream::Errors, part)) break;
  }
  ::_exit(1);
}

}  // namespace

SignalHandler::SignalHandler(Signal signal, Handle handle, WaitingRead read)
    : signal_(signal),
      outer_handle_(handles[place_of(signal)].exchange(handle)),
      outer_action_(action_of(signal)) {
  if (signal == Signal::HangUp && outer_action_ == SIG_IGN) return;
  Action action{};
  action.sa_handler = dispatch;
  action.sa_flags = read == WaitingRead::GoesOn ? SA_RESTART : 0;
  ::sigaction(number_of(signal), &action, nullptr);
}

SignalHandler::~SignalHandler() {
  std::signal(number_of(signal_), outer_action_);
  handles[place_of(signal_)] = outer_handle_;
}

void end_by(Signal signal) {
  std::signal(number_of(signal), SIG_DFL);
  std::raise(number_of(signal));
}

void survive_failed_writes() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

void explain_lost_mappings() {
  Action action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGBUS, &action, nullptr);
}

}  // namespace weft::platform
