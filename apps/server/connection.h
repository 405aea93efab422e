#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/platform/socket.h"

namespace weft::server {

/// One client's socket, on which no wait is without end.
class Connection {
 public:
  using Clock = std::chrono::steady_clock;

  Connection(platform::Socket socket, std::chrono::milliseconds patience);

  [[nodiscard]] platform::SocketHandle socket() const { return socket_.handle(); }

  /// Waits for a request's first byte, and gives the client its time for the rest. False if none
  /// comes, or if `should_stop` comes first.
  [[nodiscard]] bool await_request(const std::function<bool()>& should_stop);
  /// From now on, reading more than `bytes` fails.
  void allow(std::size_t bytes) { allowance_ = bytes; }
  [[nodiscard]] bool is_late() const { return is_late_; }
  [[nodiscard]] bool is_too_long() const { return is_too_long_; }

  /// The number of bytes read, or -1 at the end of the connection, of the time or of the allowance.
  [[nodiscard]] std::ptrdiff_t read(std::span<char> bytes);
  [[nodiscard]] bool has_unread() const { return taken_ < received_.size(); }
  /// Sends all of `bytes`, or else breaks the connection.
  bool write(std::string_view bytes);
  /// Whether the client has closed it, or a write has failed.
  [[nodiscard]] bool is_broken() const;

  /// Ends the output, and discards the input for up to `time`. Closing with input unread would
  /// reset the connection, and a client that is still sending would never see its refusal.
  void linger(std::chrono::milliseconds time);

  // A server that is full makes room by dismissing a connection on which it only waits for the
  // client. Any thread may call the first three of these.

  /// When that wait began. Nothing while a request is answered.
  [[nodiscard]] std::optional<Clock::time_point> waiting_since() const;
  /// Makes all reading fail, unless a request is being answered. Tells whether it did.
  bool dismiss();
  [[nodiscard]] bool is_dismissed() const;
  /// Keeps it from being dismissed until it next waits. False if that comes too late.
  [[nodiscard]] bool begin_answer();

 private:
  /// Gives the client `time` from now on.
  void begin_wait(std::chrono::milliseconds time);
  [[nodiscard]] bool receive();

  platform::Socket socket_;
  std::chrono::milliseconds patience_;
  Clock::time_point deadline_;
  std::string received_;
  std::size_t taken_ = 0;
  std::size_t allowance_ = 0;
  bool is_late_ = false;
  bool is_too_long_ = false;
  bool write_failed_ = false;

  mutable std::mutex mutex_;  ///< Guards the two below.
  std::optional<Clock::time_point> waiting_since_ = Clock::now();
  bool is_dismissed_ = false;
};

}  // namespace weft::server
