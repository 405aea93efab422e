#include "server/connection.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace weft::server {
namespace {

constexpr std::size_t kBufferBytes = 16U << 10U;
constexpr std::chrono::milliseconds kStopInterval(50);

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Connection::Connection(int socket, std::chrono::milliseconds patience)
    : socket_(socket), patience_(patience) {
  ::fcntl(socket, F_SETFL, O_NONBLOCK);
  const int on = 1;  // Or each token would wait for the last one's acknowledgement.
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

Connection::~Connection() { ::close(socket_); }

bool Connection::await_request(const std::function<bool()>& should_stop) {
  const Clock::time_point until = Clock::now() + patience_;
  while (!has_unread() && !wait(POLLIN, Clock::now() + kStopInterval)) {
    if (should_stop() || Clock::now() >= until) return false;
  }
  deadline_ = Clock::now() + patience_;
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
    const ssize_t sent = ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(sent));
    } else {
      write_failed_ = !should_retry() || !wait(POLLOUT, Clock::now() + patience_);
    }
  }
  return !write_failed_;
}

bool Connection::is_broken() const {
  char next = 0;
  const ssize_t count = ::recv(socket_, &next, 1, MSG_PEEK);
  return write_failed_ || count == 0 || (count < 0 && !should_retry());
}

void Connection::linger(std::chrono::milliseconds time) {
  ::shutdown(socket_, SHUT_WR);
  deadline_ = Clock::now() + time;
  while (!write_failed_ && receive()) {
  }
}

bool Connection::wait(short event, Clock::time_point until) const {
  pollfd entry{.fd = socket_, .events = event, .revents = 0};
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now());
    if (left.count() <= 0) return false;
    const int ready = ::poll(&entry, 1, static_cast<int>(left.count()));
    if (ready >= 0 || !should_retry()) return ready > 0;
  }
}

/// Replaces the buffer's contents with the next bytes that come.
bool Connection::receive() {
  while (wait(POLLIN, deadline_)) {
    received_.resize(kBufferBytes);
    const ssize_t count = ::recv(socket_, received_.data(), received_.size(), 0);
    received_.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    taken_ = 0;
    if (count >= 0 || !should_retry()) return count > 0;
  }
  is_late_ = true;
  return false;
}

}  // namespace weft::server
