#pragma once

// Berkeley's sockets. Windows has the same calls, but for the few that this file names alike.

#ifdef _WIN32
#include <winsock2.h>
#include <ws2tcpip.h>
#else
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#endif

#include <cerrno>
#include <system_error>

#include "base/platform/network.h"

namespace weft::platform {

#ifdef _WIN32

using NativeSocket = SOCKET;
using TransferSize = int;
inline constexpr int kStopReceiving = SD_RECEIVE;
inline constexpr int kStopSending = SD_SEND;

inline void start_sockets() {
  WSADATA ignored;
  ::WSAStartup(MAKEWORD(2, 2), &ignored);
}

inline void close_socket(NativeSocket socket) { ::closesocket(socket); }

inline void make_non_blocking(NativeSocket socket) {
  u_long on = 1;
  ::ioctlsocket(socket, static_cast<long>(FIONBIO), &on);
}

inline int poll_socket(pollfd& entry, int milliseconds) {
  return ::WSAPoll(&entry, 1, milliseconds);
}

inline std::error_code last_socket_error() {
  switch (const int code = ::WSAGetLastError()) {
    case WSAEWOULDBLOCK: return make_error_code(std::errc::resource_unavailable_try_again);
    case WSAEMFILE: return make_error_code(std::errc::too_many_files_open);
    case WSAEADDRINUSE: return make_error_code(std::errc::address_in_use);
    case WSAEACCES: return make_error_code(std::errc::permission_denied);
    default: return {code, std::system_category()};
  }
}

#else

using NativeSocket = int;
using TransferSize = std::size_t;
inline constexpr int kStopReceiving = SHUT_RD;
inline constexpr int kStopSending = SHUT_WR;

inline void start_sockets() {}
inline void close_socket(NativeSocket socket) { ::close(socket); }
inline void make_non_blocking(NativeSocket socket) { ::fcntl(socket, F_SETFL, O_NONBLOCK); }
inline int poll_socket(pollfd& entry, int milliseconds) { return ::poll(&entry, 1, milliseconds); }
inline std::error_code last_socket_error() { return {errno, std::generic_category()}; }

#endif

/// The flag for `send` that keeps SIGPIPE away. Where there is none, `mute_pipe_signal` does that.
#ifdef MSG_NOSIGNAL
inline constexpr int kQuietly = MSG_NOSIGNAL;
#else
inline constexpr int kQuietly = 0;
#endif

inline NativeSocket native(SocketHandle socket) { return static_cast<NativeSocket>(socket); }

/// A new TCP socket of IPv4.
inline SocketHandle open_socket() {
  start_sockets();
  return static_cast<SocketHandle>(::socket(AF_INET, SOCK_STREAM, 0));
}

template <class Value>
void set_option(SocketHandle socket, int level, int option, const Value& value) {
  ::setsockopt(native(socket), level, option, reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace weft::platform
