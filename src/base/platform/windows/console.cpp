#include "base/platform/console.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/platform/windows/win32.h"

// A console takes and gives UTF-16, whatever its code page is. Files and pipes get the bytes as
// they are, with no change to line ends.

namespace weft::platform {
namespace {

constexpr std::size_t kPiece = std::size_t{16} << 10U;
constexpr wchar_t kCtrlD = 4;
constexpr wchar_t kCtrlZ = 26;

HANDLE handle_of(Stream stream) {
  if (stream == Stream::Input) return ::GetStdHandle(STD_INPUT_HANDLE);
  return ::GetStdHandle(stream == Stream::Output ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
}

std::error_code write_to_console(HANDLE console, std::wstring_view units) {
  while (!units.empty()) {
    std::size_t size = std::min(units.size(), kPiece);
    if (size < units.size() && IS_HIGH_SURROGATE(units[size - 1])) --size;
    DWORD written = 0;
    if (!::WriteConsoleW(console, units.data(), static_cast<DWORD>(size), &written, nullptr)) {
      return last_error();
    }
    units.remove_prefix(written);
  }
  return {};
}

/// One line, which the console lets the user edit. Ctrl-Z and Enter end the input, as everywhere on
/// Windows, and so does Ctrl-D.
std::error_code read_console(HANDLE console, std::string& bytes) {
  CONSOLE_READCONSOLE_CONTROL control{.nLength = sizeof control, .dwCtrlWakeupMask = 1U << kCtrlD};
  std::wstring line;
  while (!line.ends_with(L'\n') && line.find(kCtrlD) == std::wstring::npos) {
    std::array<wchar_t, kPiece> piece{};
    DWORD count = 0;
    const bool has_read = ::ReadConsoleW(console, piece.data(), kPiece, &count, &control) != 0;
    if (!has_read && last_error() != std::errc::interrupted) return last_error();
    if (count == 0) {
      await_signal_handler();
      return make_error_code(std::errc::interrupted);
    }
    line.append(piece.data(), count);
  }
  std::erase(line, L'\r');
  bytes += from_utf16(line.substr(0, std::min(line.find(kCtrlD), line.find(kCtrlZ))));
  return {};
}

/// A console's input also holds events such as the release of a key.
bool has_typed_text(HANDLE console) {
  DWORD count = 0;
  ::GetNumberOfConsoleInputEvents(console, &count);
  std::vector<INPUT_RECORD> events(count);
  if (count == 0 || !::PeekConsoleInputW(console, events.data(), count, &count)) return false;
  return std::ranges::any_of(events, [](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown &&
           event.Event.KeyEvent.uChar.UnicodeChar != 0;
  });
}

}  // namespace

bool is_terminal(Stream stream) {
  DWORD mode = 0;
  return ::GetConsoleMode(handle_of(stream), &mode) != 0;
}

bool enable_escapes(Stream stream) {
  DWORD mode = 0;
  return ::GetConsoleMode(handle_of(stream), &mode) &&
         ::SetConsoleMode(handle_of(stream),
                          mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

std::error_code write_to(Stream stream, std::string_view bytes) {
  if (is_terminal(stream)) return write_to_console(handle_of(stream), to_utf16(bytes));
  while (!bytes.empty()) {
    const auto size = static_cast<DWORD>(std::min(bytes.size(), kPiece));
    DWORD written = 0;
    if (!::WriteFile(handle_of(stream), bytes.data(), size, &written, nullptr)) return last_error();
    bytes.remove_prefix(written);
  }
  return {};
}

std::error_code read_input(std::string& bytes) {
  if (is_terminal(Stream::Input)) return read_console(handle_of(Stream::Input), bytes);
  std::array<char, kPiece> piece{};
  DWORD count = 0;
  if (!::ReadFile(handle_of(Stream::Input), piece.data(), kPiece, &count, nullptr)) {
    // A pipe whose writer has gone is at its end.
    return last_error() == std::errc::broken_pipe ? std::error_code() : last_error();
  }
  bytes.append(piece.data(), count);
  return {};
}

bool input_comes_within(std::chrono::milliseconds time) {
  if (has_typed_text(handle_of(Stream::Input))) return true;
  ::Sleep(static_cast<DWORD>(time.count()));
  return has_typed_text(handle_of(Stream::Input));
}

}  // namespace weft::platform
