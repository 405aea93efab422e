#include "base/platform/socket.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/platform/socket_api.h"

namespace weft::platform {
namespace {

using Clock = std::chrono::steady_clock;

#ifdef _WIN32
// There SO_REUSEADDR would let a server take a port that another is using.
constexpr int kRebinding = SO_EXCLUSIVEADDRUSE;
// There `shutdown` wakes no waiting thread, so a wait has to look up now and then.
constexpr bool kShutdownEndsWaits = false;
#else
constexpr int kRebinding = SO_REUSEADDR;
constexpr bool kShutdownEndsWaits = true;
#endif
constexpr std::chrono::milliseconds kTimeBetweenLooks(20);

bool should_retry() {
  const std::error_code error = last_socket_error();
  return error == std::errc::resource_unavailable_try_again || error == std::errc::interrupted;
}

/// What the result of `send` or `recv` means.
std::optional<std::size_t> moved(std::ptrdiff_t count) {
  if (count > 0) return static_cast<std::size_t>(count);
  if (count < 0 && should_retry()) return 0;
  return std::nullopt;
}

TransferSize at_most_a_gibibyte(std::size_t size) {
  return static_cast<TransferSize>(std::min(size, std::size_t{1} << 30U));
}

}  // namespace

void allow_rebinding(SocketHandle socket) { set_option(socket, SOL_SOCKET, kRebinding, 1); }

std::error_code why_binding_failed() { return last_socket_error(); }

Socket::Socket(SocketHandle handle) : handle_(handle) {
  make_non_blocking(native(handle));
  // Or each small piece would wait for the last one's acknowledgement.
  set_option(handle, IPPROTO_TCP, TCP_NODELAY, 1);
  mute_pipe_signal(handle);
}

Socket::Socket(Socket&& other) noexcept : handle_(std::exchange(other.handle_, -1)) {}

Socket::~Socket() {
  if (handle_ >= 0) close_socket(native(handle_));
}

bool Socket::is_loopback() const {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  if (::getsockname(native(handle_), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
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
  const auto client = static_cast<SocketHandle>(::accept(native(handle_), nullptr, nullptr));
  if (client >= 0) return Socket(client);
  // The client goes on waiting while no descriptor is free, so the caller would spin.
  if (last_socket_error() == std::errc::too_many_files_open) std::this_thread::sleep_for(time);
  return std::nullopt;
}

bool Socket::wait(Direction direction, Clock::time_point deadline) const {
  const short event = direction == Direction::In ? POLLIN : POLLOUT;
  pollfd entry{.fd = native(handle_), .events = event, .revents = 0};
  while (true) {
    auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return false;
    if (direction == Direction::In && is_input_ended_) return true;
    if (!kShutdownEndsWaits) left = std::min(left, kTimeBetweenLooks);
    const int ready = poll_socket(entry, static_cast<int>(left.count()));
    if (ready > 0 || (ready < 0 && !should_retry())) return ready > 0;
  }
}

std::optional<std::size_t> Socket::send(std::string_view bytes) const {
  return moved(::send(native(handle_), bytes.data(), at_most_a_gibibyte(bytes.size()), kQuietly));
}

std::optional<std::size_t> Socket::receive(std::span<char> bytes) const {
  const auto count =
      moved(::recv(native(handle_), bytes.data(), at_most_a_gibibyte(bytes.size()), 0));
  return count == 0U && is_input_ended_ ? std::nullopt : count;
}

bool Socket::has_ended() const {
  char next = 0;
  return !moved(::recv(native(handle_), &next, 1, MSG_PEEK));
}

void Socket::end_output() const { ::shutdown(native(handle_), kStopSending); }

void Socket::end_input() {
  is_input_ended_ = true;
  if (kShutdownEndsWaits) ::shutdown(native(handle_), kStopReceiving);
}

}  // namespace weft::platform
