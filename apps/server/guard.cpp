#include "server/guard.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/sha256.h"

namespace weft::server {
namespace {

/// A `Host` without its port, which a tunnel may have changed.
std::string_view name_in(std::string_view host) {
  const std::size_t colon = host.rfind(':');
  const bool has_port = colon != std::string_view::npos &&
                        ascii::parse<std::uint16_t>(host.substr(colon + 1)).has_value();
  return has_port ? host.substr(0, colon) : host;
}

bool names_loopback(std::string_view name) {
  if (name == "localhost" || name == "[::1]") return true;
  if (!name.starts_with("127.") || std::ranges::count(name, '.') != 3) return false;
  for (int part = 0; part < 4; ++part) {
    if (!ascii::parse<std::uint8_t>(ascii::take_until(name, '.'))) return false;
  }
  return true;
}

bool matches(std::string_view origin, std::string_view pattern) {
  if (!pattern.ends_with('*')) return origin == pattern;
  pattern.remove_suffix(1);
  return origin.starts_with(pattern);
}

bool is_listed(const std::string& origin, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return matches(ascii::lower(origin), ascii::lower(pattern));
  });
}

}  // namespace

std::optional<Refusal> Guard::check_source(const Request& request) const {
  const std::string asked = ascii::lower(request.header("host").value_or(""));
  const std::string_view name = name_in(asked);
  const auto is_named = [&](const std::string& own) {
    return !name.empty() && name == name_in(ascii::lower(own));
  };
  const bool is_own =
      names_loopback(name) || is_named(host) || std::ranges::any_of(hosts, is_named);
  if (is_loopback && !is_own) {
    return Refusal{403, concat("The Host header \"", asked,
                               "\" does not name this machine; use localhost or 127.0.0.1, or "
                               "admit it with `weft serve --allow-host`.")};
  }
  const std::optional<std::string> origin = request.header("origin");
  if (!origin || ascii::lower(*origin) == "http://" + asked || is_listed(*origin, origins)) {
    return std::nullopt;
  }
  return Refusal{403, concat("Pages from ", *origin,
                             " may not use this server; `weft serve --allow-origin` admits one.")};
}

std::optional<Refusal> Guard::check_key(const Request& request) const {
  if (api_key.empty()) return std::nullopt;
  const std::string header = request.header("authorization").value_or("");
  std::string_view key = header;
  const bool is_bearer = ascii::lower(ascii::take_until(key, ' ')) == "bearer";
  // The time that comparing digests takes tells nothing about the key.
  if (is_bearer && sha256(ascii::trim(key)) == sha256(api_key)) return std::nullopt;
  if (sha256(request.header("x-api-key").value_or("")) == sha256(api_key)) return std::nullopt;
  return Refusal{401, "The API key is missing or wrong; send it as `Authorization: Bearer KEY`."};
}

Headers Guard::sharing_headers(const Request& request) const {
  const std::optional<std::string> origin = request.header("origin");
  if (!origin || !is_listed(*origin, origins)) return {};
  Headers headers{{"Access-Control-Allow-Origin", *origin}, {"Vary", "Origin"}};
  if (request.method != "OPTIONS") return headers;
  headers["Access-Control-Allow-Methods"] = "GET, POST";
  headers["Access-Control-Allow-Headers"] =
      request.header("access-control-request-headers").value_or("authorization, content-type");
  headers["Access-Control-Max-Age"] = "600";
  return headers;
}

bool is_origin_pattern(std::string_view text) {
  if (text == "*") return true;
  const std::size_t end_of_scheme = text.find("://");
  if (end_of_scheme == 0 || end_of_scheme == std::string_view::npos) return false;
  std::string_view host = text.substr(end_of_scheme + 3);
  // "https://example.com*" would also admit example.com.evil.net.
  if (host == "*") return true;
  if (host.ends_with(":*")) host.remove_suffix(2);
  return !host.empty() && host.find_first_of("/*, ") == std::string_view::npos;
}

}  // namespace weft::server
