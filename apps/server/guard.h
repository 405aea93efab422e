#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http.h"

namespace weft::server {

/// Decides who may use a server. A web page can make its visitor's browser send requests to
/// loopback: from its own origin, which `Origin` then names, or by pointing its own name at
/// 127.0.0.1, which `Host` then shows.
struct Guard {
  /// Whether the server listens on loopback, where `Host` must name loopback or `host`.
  bool is_loopback = true;
  std::string host{};  ///< The name that it listens on.
  /// Those that may call it, besides its own. A `*` at the end of one stands for any rest.
  std::vector<std::string> origins{};
  std::string api_key{};  ///< If empty, none is needed.
  std::vector<std::string>
      hosts{};  ///< Further names for `Host`, such as a container's for its host.

  /// Checks `Host` and `Origin`.
  [[nodiscard]] std::optional<Refusal> check_source(const Request& request) const;
  /// Checks `Authorization`, or Anthropic's `X-Api-Key`.
  [[nodiscard]] std::optional<Refusal> check_key(const Request& request) const;
  /// The headers that let an admitted origin read the response, or pass its preflight.
  [[nodiscard]] Headers sharing_headers(const Request& request) const;
};

/// Whether `text` could be one of `Guard::origins`: a scheme and a host, with no path, or "*".
[[nodiscard]] bool is_origin_pattern(std::string_view text);

}  // namespace weft::server
