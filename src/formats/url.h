#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weft::http {

struct Url {
  bool secure = false;
  std::string user;      ///< Decoded.
  std::string password;  ///< Decoded.
  std::string host;      ///< In lower case; an IPv6 address without its brackets.
  int port = 0;
  std::string target;  ///< The path and the query, as they are sent.

  /// Nothing unless `text` is an http or https address.
  [[nodiscard]] static std::optional<Url> parse(std::string_view text);

  /// Where a redirection from here leads.
  [[nodiscard]] std::optional<Url> follow(std::string_view location) const;

  /// "https://host", with the port unless it is the usual one. It holds no secret.
  [[nodiscard]] std::string origin() const;
};

/// Percent-encodes all but letters, digits and "-._~".
[[nodiscard]] std::string escape(std::string_view text);

/// The proxy that https_proxy, http_proxy, all_proxy and no_proxy choose for `url`.
[[nodiscard]] std::optional<Url> proxy_for(const Url& url);

}  // namespace weft::http
