#pragma once

// What the sources for Windows share.

#include <windows.h>

#include <string>
#include <string_view>
#include <system_error>

namespace weft::platform {

/// The calling thread's last error. Those that callers tell apart get their names in standard C++,
/// since each C++ library translates them in a way of its own.
[[nodiscard]] inline std::error_code last_error() {
  using std::errc;
  switch (const DWORD code = ::GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: return make_error_code(errc::no_such_file_or_directory);
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT: return make_error_code(errc::permission_denied);
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE: return make_error_code(errc::device_or_resource_busy);
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
    case ERROR_DISK_QUOTA_EXCEEDED:
    case ERROR_FILE_TOO_LARGE: return make_error_code(errc::no_space_on_device);
    case ERROR_BROKEN_PIPE:
    case ERROR_PIPE_NOT_CONNECTED:
    case ERROR_NO_DATA: return make_error_code(errc::broken_pipe);
    case ERROR_OPERATION_ABORTED: return make_error_code(errc::interrupted);
    default: return {static_cast<int>(code), std::system_category()};
  }
}

[[nodiscard]] inline std::wstring to_utf16(std::string_view text) {
  std::wstring units(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  units.resize(::MultiByteToWideChar(CP_UTF8, 0, text.data(), size, units.data(), size));
  return units;
}

[[nodiscard]] inline std::string from_utf16(std::wstring_view units) {
  std::string text(3 * units.size(), '\0');
  text.resize(::WideCharToMultiByte(CP_UTF8, 0, units.data(), static_cast<int>(units.size()),
                                    text.data(), static_cast<int>(text.size()), nullptr, nullptr));
  return text;
}

/// Ctrl-C ends a read of the console at once, and only then reaches its handler, on another thread.
/// This waits for that handler, so that the reader sees what it did.
void await_signal_handler();

}  // namespace weft::platform
