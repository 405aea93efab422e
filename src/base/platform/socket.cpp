#include "base/platform/socket.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <thread>
#include <utility>

namespace weft::platform {
namespace {

using Clock = std::chrono::steady_clock;

#ifdef MSG_NOSIGNAL
constexpr int kQuietly = MSG_NOSIGNAL;
#else
constexpr int kQuietly = 0;  // `mute_pipe_signal` has seen to it.
#endif

int number(SocketHandle socket) { return static_cast<int>(socket); }

void switch_on(SocketHandle socket, int level, int option) {
  const int on = 1;
  ::setsockopt(number(socket), level, option, &on, sizeof on);
}

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

/// What the result of `send` or `recv` means.
std::optional<std::size_t> moved(ssize_t count) {
  if (count > 0) return static_cast<std::size_t>(count);
  if (count < 0 && should_retry()) return 0;
  return std::nullopt;
}

}  // namespace

void allow_rebinding(SocketHandle socket) { switch_on(socket, SOL_SOCKET, SO_REUSEADDR); }

Socket::Socket(SocketHandle handle) : handle_(handle) {
  ::fcntl(number(handle), F_SETFL, O_NONBLOCK);
  // Or each small piece would wait for the last one's acknowledgement.
  switch_on(handle, IPPROTO_TCP, TCP_NODELAY);
  mute_pipe_signal(handle);
}

Socket::Socket(Socket&& other) noexcept : handle_(std::exchange(other.handle_, -1)) {}

Socket::~Socket() {
  if (handle_ >= 0) ::close(number(handle_));
}

bool Socket::is_loopback() const {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  if (::getsockname(number(handle_), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return true;
  }
  if (address.ss_family == AF_INET) {
    return ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr) >> 24U == 127;
  }
  const in6_addr& six = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(&six) || (IN6_IS_ADDR_V4MAPPED(&six) && six.s6_addr[12] == 127);
}

std::optional<Socket> Socket::accept(std::chrono::milliseconds time) const {
  if (!wait(Direction::In, Clock::now() + time)) return std::nullopt;
  const int client = ::accept(number(handle_), nullptr, nullptr);
  if (client >= 0) return Socket(client);
  // The client goes on waiting while no descriptor is free, so the caller would spin.
  if (errno == EMFILE) std::this_thread::sleep_for(time);
  return std::nullopt;
}

bool Socket::wait(Direction direction, Clock::time_point deadline) const {
  const short event = direction == Direction::In ? POLLIN : POLLOUT;
  pollfd entry{.fd = number(handle_), .events = event, .revents = 0};
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return false;
    const int ready = ::poll(&entry, 1, static_cast<int>(left.count()));
    if (ready >= 0 || !should_retry()) return ready > 0;
  }
}

std::optional<std::size_t> Socket::send(std::string_view bytes) const {
  return moved(::send(number(handle_), bytes.data(), bytes.size(), kQuietly));
}

std::optional<std::size_t> Socket::receive(std::span<char> bytes) const {
  return moved(::recv(number(handle_), bytes.data(), bytes.size(), 0));
}

bool Socket::has_ended() const {
  char next = 0;
  return !moved(::recv(number(handle_), &next, 1, MSG_PEEK));
}

void Socket::end_output() const { ::shutdown(number(handle_), SHUT_WR); }

void Socket::end_input() const { ::shutdown(number(handle_), SHUT_RD); }

}  // namespace weft::platform
