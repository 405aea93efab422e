#include "base/platform/console.h"

#include <sys/select.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace weft::platform {
namespace {

/// Also well below the 2 GiB that macOS refuses to move in one call.
constexpr std::size_t kPiece = std::size_t{64} << 10U;

std::error_code last_error() { return {errno, std::generic_category()}; }

/// Waits without end if `time` is null. On macOS, `poll` does not work with terminals.
bool becomes_ready(Stream stream, timeval* time) {
  const int number = static_cast<int>(stream);
  fd_set streams;
  FD_ZERO(&streams);
  FD_SET(number, &streams);
  const bool reads = stream == Stream::Input;
  return ::select(number + 1, reads ? &streams : nullptr, reads ? nullptr : &streams, nullptr,
                  time) > 0;
}

}  // namespace

bool is_terminal(Stream stream) { return ::isatty(static_cast<int>(stream)) == 1; }

bool enable_escapes(Stream stream) { return is_terminal(stream); }

std::error_code write_to(Stream stream, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        ::write(static_cast<int>(stream), bytes.data(), std::min(bytes.size(), kPiece));
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      becomes_ready(stream, nullptr);  // The calling program has made the stream non-blocking.
    } else if (errno != EINTR) {
      return last_error();
    }
  }
  return {};
}

std::error_code read_input(std::string& bytes) {
  std::array<char, kPiece> piece{};
  while (true) {
    const ssize_t count = ::read(STDIN_FILENO, piece.data(), piece.size());
    if (count >= 0) {
      bytes.append(piece.data(), static_cast<std::size_t>(count));
      return {};
    }
    if (errno != EAGAIN || !becomes_ready(Stream::Input, nullptr)) return last_error();
  }
}

bool input_comes_within(std::chrono::milliseconds time) {
  timeval limit{.tv_sec = static_cast<time_t>(time.count() / 1000),
                .tv_usec = static_cast<suseconds_t>(time.count() % 1000 * 1000)};
  return becomes_ready(Stream::Input, &limit);
}

}  // namespace weft::platform
