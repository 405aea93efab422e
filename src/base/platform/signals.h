#pragma once

#include <cstdint>

namespace weft::platform {

/// Requests that the program stop: Ctrl-C, `kill` or on Windows Ctrl-Break, and the loss of the
/// terminal.
enum class Signal : std::uint8_t { Interrupt, Terminate, HangUp };

/// What a signal does to a read that is waiting.
enum class WaitingRead : std::uint8_t { GoesOn, Fails };

/// While it lives, `signal` calls `handle` instead of ending the program. That may interrupt any
/// code on any thread, so it may do little but use atomics, `std::time` and `end_by`. A hang-up
/// that `nohup` has the program ignore stays ignored.
class SignalHandler {
 public:
  using Handle = void (*)(Signal);

  SignalHandler(Signal signal, Handle handle, WaitingRead read = WaitingRead::GoesOn);
  ~SignalHandler();
  SignalHandler(const SignalHandler&) = delete;
  SignalHandler& operator=(const SignalHandler&) = delete;

 private:
  Signal signal_;
  Handle outer_handle_;
  [[maybe_unused]] void (*outer_action_)(int) = nullptr;  ///< Windows has none.
};

/// Ends the program as `signal` would without a handler, so that a calling script stops too. Within
/// a handler, the end comes when that returns.
void end_by(Signal signal);

/// Makes writing to a closed pipe, or beyond the limit on a file's size, an error to handle rather
/// than the end of the process.
void survive_failed_writes();

/// Reading a mapped file that has been cut short, or whose drive has gone, is a crash. This makes
/// the program end with an error that names the file, and with status 1.
void explain_lost_mappings();

}  // namespace weft::platform
