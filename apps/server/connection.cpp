#include "server/connection.h"

#include <algorithm>

namespace weft::server {
namespace {

using enum platform::Socket::Direction;

constexpr std::size_t kBufferBytes = 16U << 10U;
constexpr std::chrono::milliseconds kStopInterval(50);

}  // namespace

Connection::Connection(platform::Socket socket, std::chrono::milliseconds patience)
    : socket_(std::move(socket)), patience_(patience) {}

bool Connection::await_request(const std::function<bool()>& should_stop) {
  begin_wait(patience_);
  while (!has_unread() && !socket_.wait(In, Clock::now() + kStopInterval)) {
    if (should_stop() || Clock::now() >= deadline_) return false;
  }
  begin_wait(patience_);
  return has_unread() || receive();
}

std::ptrdiff_t Connection::read(std::span<char> bytes) {
  if (allowance_ == 0) is_too_long_ = true;
  if (is_too_long_ || (!has_unread() && !receive())) return -1;
  const std::size_t count =
      received_.copy(bytes.data(), std::min(bytes.size(), allowance_), taken_);
  taken_ += count;
  allowance_ -= count;
  return static_cast<std::ptrdiff_t>(count);
}

bool Connection::write(std::string_view bytes) {
  while (!bytes.empty() && !write_failed_) {
    const std::optional<std::size_t> sent = socket_.send(bytes);
    bytes.remove_prefix(sent.value_or(0));
    write_failed_ = !sent || (*sent == 0 && !socket_.wait(Out, Clock::now() + patience_));
  }
  return !write_failed_;
}

bool Connection::is_broken() const { return write_failed_ || socket_.has_ended(); }

void Connection::linger(std::chrono::milliseconds time) {
  socket_.end_output();
  begin_wait(time);
  while (!write_failed_ && receive()) {
  }
}

std::optional<Connection::Clock::time_point> Connection::waiting_since() const {
  const std::lock_guard lock(mutex_);
  return waiting_since_;
}

bool Connection::dismiss() {
  const std::lock_guard lock(mutex_);
  if (!waiting_since_) return false;
  is_dismissed_ = true;
  socket_.end_input();
  return true;
}

bool Connection::is_dismissed() const {
  const std::lock_guard lock(mutex_);
  return is_dismissed_;
}

bool Connection::begin_answer() {
  const std::lock_guard lock(mutex_);
  waiting_since_.reset();
  return !is_dismissed_;
}

void Connection::begin_wait(std::chrono::milliseconds time) {
  const std::lock_guard lock(mutex_);
  waiting_since_ = Clock::now();
  deadline_ = *waiting_since_ + time;
}

/// Replaces the buffer's contents with the next bytes that come.
bool Connection::receive() {
  while (socket_.wait(In, deadline_)) {
    received_.resize(kBufferBytes);
    const std::optional<std::size_t> count = socket_.receive(received_);
    received_.resize(count.value_or(0));
    taken_ = 0;
    if (!count || *count > 0) return count.has_value();
  }
  is_late_ = true;
  return false;
}

}  // namespace weft::server
