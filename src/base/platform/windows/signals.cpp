#include "base/platform/signals.h"

#include <array>
#include <atomic>
#include <chrono>
#include <semaphore>
#include <string>
#include <tuple>

#include "base/platform/console.h"
#include "base/platform/mapping.h"
#include "base/platform/windows/win32.h"

// Ctrl-C is `Interrupt`, Ctrl-Break is `Terminate`, and closing the console is `HangUp`. Windows
// starts a thread for each of them.

namespace weft::platform {
namespace {

/// These are in the order of `Signal`.
std::array<std::atomic<SignalHandler::Handle>, 3> handles{};
/// The handler, if there is one, that asked for a waiting read to fail.
std::atomic<SignalHandler::Handle> ends_reads = nullptr;
std::counting_semaphore<> handled{0};

std::size_t place_of(Signal signal) { return static_cast<std::size_t>(signal); }

BOOL WINAPI dispatch(DWORD event) {
  const Signal signal = event == CTRL_C_EVENT       ? Signal::Interrupt
                        : event == CTRL_BREAK_EVENT ? Signal::Terminate
                                                    : Signal::HangUp;
  const SignalHandler::Handle handle = handles[place_of(signal)];
  if (!handle) return FALSE;
  while (handled.try_acquire()) {
  }
  handle(signal);
  if (handle == ends_reads) ::CancelIoEx(::GetStdHandle(STD_INPUT_HANDLE), nullptr);
  handled.release();
  // Windows ends the process when this returns, or after five seconds. Those are for saving.
  if (signal == Signal::HangUp) ::Sleep(INFINITE);
  return TRUE;
}

LONG WINAPI on_fault(EXCEPTION_POINTERS* pointers) {
  const EXCEPTION_RECORD& fault = *pointers->ExceptionRecord;
  if (fault.ExceptionCode == EXCEPTION_IN_PAGE_ERROR) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* address = reinterpret_cast<const void*>(fault.ExceptionInformation[1]);
    if (const std::string_view complaint = Mapping::complaint_at(address); !complaint.empty()) {
      // Several threads may be reading the file. One tells of it, and the others wait for the end.
      static std::atomic<bool> is_told = false;
      if (is_told.exchange(true)) ::Sleep(INFINITE);
      std::ignore = write_to(Stream::Errors, "weft: " + std::string(complaint) + '\n');
      ::TerminateProcess(::GetCurrentProcess(), 1);
    }
  }
  return EXCEPTION_CONTINUE_SEARCH;
}

}  // namespace

SignalHandler::SignalHandler(Signal signal, Handle handle, WaitingRead read)
    : signal_(signal), outer_handle_(handles[place_of(signal)].exchange(handle)) {
  [[maybe_unused]] static const BOOL is_installed = ::SetConsoleCtrlHandler(dispatch, TRUE);
  if (read == WaitingRead::Fails) ends_reads = handle;
}

SignalHandler::~SignalHandler() { handles[place_of(signal_)] = outer_handle_; }

void await_signal_handler() { std::ignore = handled.try_acquire_for(std::chrono::seconds(1)); }

void end_by(Signal /*signal*/) { ::TerminateProcess(::GetCurrentProcess(), CONTROL_C_EXIT); }

// On Windows they are errors already.
void survive_failed_writes() {}

void explain_lost_mappings() { ::AddVectoredExceptionHandler(0, on_fault); }

}  // namespace weft::platform
