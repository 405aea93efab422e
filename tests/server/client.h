#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"

namespace weft::test {

struct HttpReply {
  int status = 0;    ///< 0 if the connection ended first.
  std::string head;  ///< In lower case.
  std::string body;

  [[nodiscard]] Json json() const { return Json::parse(body, "the reply"); }
  [[nodiscard]] Json error() const { return json().at("error"); }
  /// The data of each of a stream's events.
  [[nodiscard]] std::vector<std::string> events() const;
};

/// The bytes of a request. Each of `headers` ends in CRLF; a `Host` is added unless they have one.
[[nodiscard]] std::string http_request(std::string_view method, std::string_view path,
                                       std::string_view body = "", std::string_view headers = "");

/// A connection to a port of 127.0.0.1, which sends any bytes at any pace.
class Client {
 public:
  explicit Client(int port);
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  /// Tells whether all of it went out.
  bool send(std::string_view bytes) const;
  /// Whether the server has sent something within that time.
  [[nodiscard]] bool hears_within(int milliseconds) const;
  /// Waits for a whole reply, and throws if its body is cut off.
  [[nodiscard]] HttpReply receive();
  HttpReply ask(std::string_view request) {
    send(request);
    return receive();
  }

 private:
  [[nodiscard]] bool read_more();
  [[nodiscard]] std::optional<std::string> take_until(std::string_view end);
  [[nodiscard]] std::string take(std::size_t count);

  std::intptr_t socket_;
  std::string unread_;
};

}  // namespace weft::test
