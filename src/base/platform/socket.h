#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>

#include "base/platform/network.h"

namespace weft::platform {

/// Lets a socket bind a port that an ended server has just left, but none that is in use.
void allow_rebinding(SocketHandle socket);
/// Right after this thread has failed to bind a socket.
[[nodiscard]] std::error_code why_binding_failed();

/// A server's TCP socket, closed with this object. No call waits but those that are given a time.
class Socket {
 public:
  enum class Direction : std::uint8_t { In, Out };

  explicit Socket(SocketHandle handle);
  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&&) = delete;
  ~Socket();

  [[nodiscard]] SocketHandle handle() const { return handle_; }
  /// Whether only this machine can reach its address.
  [[nodiscard]] bool is_loopback() const;

  /// The next client of a listening socket, if one comes within `time`.
  [[nodiscard]] std::optional<Socket> accept(std::chrono::milliseconds time) const;

  /// Whether bytes can move before `deadline`, or the connection ends.
  [[nodiscard]] bool wait(Direction direction,
                          std::chrono::steady_clock::time_point deadline) const;
  /// These give the number of bytes that moved, which is 0 if none can yet, or nothing if the
  /// connection has ended.
  [[nodiscard]] std::optional<std::size_t> send(std::string_view bytes) const;
  [[nodiscard]] std::optional<std::size_t> receive(std::span<char> bytes) const;
  /// Whether `receive` would give nothing. It takes no bytes.
  [[nodiscard]] bool has_ended() const;

  /// Tells the other side that no more bytes will come.
  void end_output() const;
  /// Ends every wait for input, on any thread. Bytes that have come can still be received.
  void end_input();

 private:
  SocketHandle handle_;
  std::atomic<bool> is_input_ended_ = false;
};

}  // namespace weft::platform
