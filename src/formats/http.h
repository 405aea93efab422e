#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "formats/url.h"

namespace weft::http {

/// Names are in lower case.
using Headers = std::map<std::string, std::string, std::less<>>;

struct Response {
  int status = 0;
  Headers headers;

  /// Empty if there is none.
  [[nodiscard]] std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

struct Request {
  Url url;
  Headers headers;
  int timeout_seconds = 0;  ///< The longest silence.

  /// Says whether the body is wanted. Without it, the request is a HEAD.
  std::function<bool(const Response&)> on_response;
  /// Takes the body in pieces. It may end early, so count them.
  std::function<void(std::string_view)> on_data;
};

/// One exchange, through the environment's proxy and verified by the system's certificates. It
/// follows no redirection. A connection that fails is a `Network` error; a status never is.
[[nodiscard]] Response send(const Request& request);

}  // namespace weft::http
