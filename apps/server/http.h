#pragma once

// HTTP/1.1 for `weft serve` and `weft web`.

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace weft::server {

using Headers = std::map<std::string, std::string>;

struct Request {
  std::string method;
  std::string path;  ///< Decoded, and without the query.
  Headers headers;   ///< By their names in lower case. Commas join the values of a repeated one.
  std::string_view body;
  /// Whether the client has closed the connection. It may be called until the response has ended.
  std::function<bool()> is_abandoned;

  [[nodiscard]] std::optional<std::string> header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::nullopt : std::optional(found->second);
  }
};

/// Sends bytes at once, and tells whether the client took them.
using Send = std::function<bool(std::string_view)>;

struct Response {
  int status = 200;
  std::string content_type;
  std::string body;
  Headers headers;
  /// If set, it sends the body piece by piece, after the head has gone out.
  std::function<void(const Send&)> stream;
};

/// Why a request is not served.
struct Refusal {
  int status = 400;
  std::string message;
};

/// What a server says. Each connection calls it from a thread of its own.
class Service {
 public:
  virtual ~Service() = default;

  /// Judges a request by its head, before the body is read.
  [[nodiscard]] virtual std::optional<Refusal> screen(const Request& request) = 0;
  /// If it throws, the request is refused with status 500.
  [[nodiscard]] virtual Response answer(const Request& request) = 0;
  /// Words a refusal: one of `screen`'s, or the server's own. `request` may be incomplete.
  [[nodiscard]] virtual Response refuse(const Request& request, const Refusal& refusal) = 0;
};

struct Limits {
  std::size_t body_bytes = std::size_t{4} << 20U;
  std::size_t head_bytes = std::size_t{64} << 10U;
  /// One more takes the place of the connection that has waited longest for its client's request.
  /// It is refused only if all are being answered.
  std::size_t connections = 256;
  /// How long a client may take to begin a request, to send all of it, or to accept more bytes.
  std::chrono::milliseconds patience = std::chrono::seconds(10);
};

/// A listening socket, and a thread for each of its connections.
class HttpServer {
 public:
  /// Listens at once, or throws. Port 0 takes a free one.
  HttpServer(const std::string& host, int port, const Limits& limits = {});
  ~HttpServer();

  [[nodiscard]] int port() const;
  /// Such as "http://127.0.0.1:8080".
  [[nodiscard]] std::string url() const;
  /// Whether only this machine can connect.
  [[nodiscard]] bool is_loopback() const;

  /// Serves until `should_stop`, which it asks twenty times a second. Then it stops listening for
  /// good, and returns when the responses under way have ended.
  void serve(Service& service, const std::function<bool()>& should_stop);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace weft::server
