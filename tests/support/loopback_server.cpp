#include "support/loopback_server.h"

#include <optional>
#include <stdexcept>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/platform/socket_api.h"
#include "support/other_processes.h"

namespace weft::test {
namespace {

using platform::native;
using platform::SocketHandle;

/// Nothing if the client went away.
std::optional<LoopbackServer::Request> receive(SocketHandle connection) {
  std::string text;
  for (char c = 0; !text.ends_with("\r\n\r\n") && recv(native(connection), &c, 1, 0) == 1;)
    text += c;
  if (!text.ends_with("\r\n\r\n")) return std::nullopt;
  std::string_view rest = ascii::trim(text);
  std::string_view line = ascii::take_until(rest, '\n');
  LoopbackServer::Request request;
  request.method = ascii::take_until(line, ' ');
  request.target = ascii::take_until(line, ' ');
  while (!rest.empty()) {
    line = ascii::take_until(rest, '\n');
    const std::string name = ascii::lower(ascii::take_until(line, ':'));
    request.headers[name] = ascii::trim(line);
  }
  return request;
}

}  // namespace

LoopbackServer::LoopbackServer(std::function<Reply(const Request&)> answer)
    : answer_(std::move(answer)), listener_(platform::open_socket()) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (bind(native(listener_), generic, size) != 0 || listen(native(listener_), SOMAXCONN) != 0 ||
      getsockname(native(listener_), generic, &size) != 0) {
    throw std::runtime_error("Cannot listen on the loopback interface.");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this] {
    constexpr int kMilliseconds = 10;
    for (pollfd waiting{native(listener_), POLLIN, 0}; !stopping_;) {
      if (platform::poll_socket(waiting, kMilliseconds) <= 0) continue;
      const auto connection =
          static_cast<SocketHandle>(accept(native(listener_), nullptr, nullptr));
      platform::mute_pipe_signal(connection);
      if (const std::optional<Request> request = receive(connection)) serve(connection, *request);
      platform::close_socket(native(connection));
    }
  });
}

LoopbackServer::~LoopbackServer() {
  stopping_ = true;
  thread_.join();
  platform::close_socket(native(listener_));
}

std::vector<LoopbackServer::Request> LoopbackServer::take_requests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

void LoopbackServer::serve(SocketHandle connection, const Request& request) {
  Reply reply;
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    order_through_other_process();
    reply = answer_(request);
    order_through_other_process();
  }
  if (reply.status == kReset) {
    platform::set_option(connection, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
    return;
  }
  reply.headers.emplace("content-length", std::to_string(reply.body.size()));
  std::string text = concat("HTTP/1.1 ", reply.status, " Status\r\nconnection: close\r\n");
  for (const auto& [name, value] : reply.headers) {
    if (!value.empty()) text += concat(name, ": ", value, "\r\n");
  }
  text += "\r\n" + (request.method == "HEAD" ? "" : reply.body);
  send(native(connection), text.data(), static_cast<platform::TransferSize>(text.size()),
       platform::kQuietly);
}

}  // namespace weft::test
