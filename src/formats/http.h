#pragma once

#include <weft/error.h>

#include <chrono>
#include <cstdint>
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
  /// Takes the body in pieces, and says whether more is wanted. It may end early, so count them.
  std::function<bool(std::string_view)> on_data;
};

/// A `Network` error that may be gone when the request is made again.
class Setback : public Error {
 public:
  enum class Outlook : std::uint8_t {
    Passing,   ///< A busy server, or a connection that broke.
    Doubtful,  ///< No connection at all, or a refusal that a new address may cure.
  };

  Setback(const std::string& message, Outlook outlook, std::chrono::seconds asked_pause = {})
      : Error(ErrorKind::Network, message), outlook_(outlook), asked_pause_(asked_pause) {}

  [[nodiscard]] Outlook outlook() const { return outlook_; }
  /// How long the server wants to be left alone; zero if it did not say.
  [[nodiscard]] std::chrono::seconds asked_pause() const { return asked_pause_; }

 private:
  Outlook outlook_;
  std::chrono::seconds asked_pause_;
};

/// One exchange, through the environment's proxy and verified by the system's certificates. It
/// follows no redirection. A connection that fails is a `Network` error, which is a `Setback`
/// unless a certificate or the proxy is at fault. A status is never an error.
[[nodiscard]] Response send(const Request& request);

}  // namespace weft::http
