#include "client.h"

#include <array>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/platform/socket_api.h"

namespace weft::test {

using platform::native;

std::vector<std::string> HttpReply::events() const {
  std::vector<std::string> data;
  for (std::string_view rest = body; !rest.empty();) {
    const std::string_view line = ascii::take_until(rest, '\n');
    require(line.starts_with("data: ") && ascii::take_until(rest, '\n').empty(),
            "no event: ", line);
    data.emplace_back(line.substr(6));
  }
  return data;
}

std::string http_request(std::string_view method, std::string_view path, std::string_view body,
                         std::string_view headers) {
  const bool has_host = headers.find("Host:") != std::string_view::npos;
  return concat(method, ' ', path, " HTTP/1.1\r\n", has_host ? "" : "Host: localhost\r\n", headers,
                body.empty() ? "" : concat("Content-Length: ", body.size(), "\r\n"), "\r\n", body);
}

Client::Client(int port) : socket_(platform::open_socket()) {
  platform::mute_pipe_signal(socket_);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(port));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  require(::connect(native(socket_), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0,
          "no connection");
}

Client::~Client() { platform::close_socket(native(socket_)); }

bool Client::send(std::string_view bytes) const {
  return ::send(native(socket_), bytes.data(), static_cast<platform::TransferSize>(bytes.size()),
                platform::kQuietly) == std::ssize(bytes);
}

bool Client::hears_within(int milliseconds) const {
  pollfd entry{.fd = native(socket_), .events = POLLIN, .revents = 0};
  return platform::poll_socket(entry, milliseconds) > 0;
}

HttpReply Client::receive() {
  const std::optional<std::string> head = take_until("\r\n\r\n");
  if (!head) return {};
  HttpReply reply{.status = std::stoi(head->substr(9)), .head = ascii::lower(*head)};
  constexpr std::string_view kLength = "content-length: ";
  if (const std::size_t place = reply.head.find(kLength); place != std::string::npos) {
    reply.body = take(std::stoul(reply.head.substr(place + kLength.size())));
    return reply;
  }
  for (std::size_t size = 1; size > 0;) {
    size = std::stoul(take_until("\r\n").value(), nullptr, 16);
    reply.body += take(size + 2).substr(0, size);
  }
  return reply;
}

bool Client::read_more() {
  require(hears_within(120'000), "the server does not answer");
  std::array<char, 4096> buffer{};
  const auto count = ::recv(native(socket_), buffer.data(), buffer.size(), 0);
  if (count > 0) unread_.append(buffer.data(), static_cast<std::size_t>(count));
  return count > 0;
}

std::optional<std::string> Client::take_until(std::string_view end) {
  while (unread_.find(end) == std::string::npos) {
    if (!read_more()) return std::nullopt;
  }
  const std::size_t size = unread_.find(end);
  return take(size + end.size()).substr(0, size);
}

std::string Client::take(std::size_t count) {
  while (unread_.size() < count) require(read_more(), "the reply is cut off");
  std::string taken = unread_.substr(0, count);
  unread_.erase(0, count);
  return taken;
}

}  // namespace weft::test
