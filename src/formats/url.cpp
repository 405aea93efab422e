#include "formats/url.h"

#include <algorithm>
#include <cstdint>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/fail.h"

namespace weft::http {
namespace {

constexpr auto kNowhere = std::string_view::npos;

int usual_port(bool secure) { return secure ? 443 : 80; }

std::string unescape(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto byte = text.front() == '%' && text.size() >= 3
                          ? ascii::parse<unsigned char>(text.substr(1, 2), 16)
                          : std::nullopt;
    result += byte ? static_cast<char>(*byte) : text.front();
    text.remove_prefix(byte ? 3 : 1);
  }
  return result;
}

bool is_space_or_control(unsigned char c) { return c <= ' ' || c == 0x7F; }

bool is_host(std::string_view host) {
  constexpr std::size_t kLongest = 253;
  return !host.empty() && host.size() <= kLongest && std::ranges::all_of(host, [](char c) {
    return ascii::is_letter_or_digit(c) || std::string_view("-._:%").find(c) != kNowhere;
  });
}

/// An entry of no_proxy is "*", or a host with an optional port, and covers its subdomains.
bool is_exempt(const Url& url) {
  const std::string list = ascii::lower(first_variable({"no_proxy", "NO_PROXY"}));
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view entry = ascii::trim(ascii::take_until(rest, ','));
    if (entry == "*") return true;
    const std::string suffix = concat(".", ascii::trim(entry, "*.[]"));
    if (concat(".", url.host).ends_with(suffix) ||
        concat(".", url.host, ":", url.port).ends_with(suffix)) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<Url> Url::parse(std::string_view text) {
  if (std::any_of(text.begin(), text.end(), is_space_or_control)) return std::nullopt;
  text = ascii::take_until(text, '#');
  const std::string scheme = ascii::lower(ascii::take_until(text, ':'));
  if ((scheme != "http" && scheme != "https") || !text.starts_with("//")) return std::nullopt;
  text.remove_prefix(2);

  Url url{.secure = scheme == "https"};
  std::string_view authority = text.substr(0, text.find_first_of("/?"));
  text.remove_prefix(authority.size());
  url.target = concat(text.starts_with('/') ? "" : "/", text);

  if (const std::size_t at = authority.rfind('@'); at != kNowhere) {
    std::string_view login = authority.substr(0, at);
    url.user = unescape(ascii::take_until(login, ':'));
    url.password = unescape(login);
    authority.remove_prefix(at + 1);
  }
  url.port = usual_port(url.secure);
  if (const std::size_t colon = authority.rfind(':');
      colon != kNowhere && !authority.ends_with(']')) {
    url.port = ascii::parse<std::uint16_t>(authority.substr(colon + 1)).value_or(0);
    authority = authority.substr(0, colon);
  }
  url.host = ascii::lower(ascii::trim(authority, "[]"));
  if (!is_host(url.host) || url.port == 0) return std::nullopt;
  return url;
}

std::optional<Url> Url::follow(std::string_view location) const {
  if (location.empty()) return std::nullopt;
  if (location.starts_with("//")) return parse(concat(secure ? "https:" : "http:", location));
  if (location.starts_with('/')) return parse(concat(origin(), location));
  if (location.find(':') < location.find_first_of("/?")) return parse(location);
  const std::string_view path = std::string_view(target).substr(0, target.find('?'));
  return parse(concat(origin(), path.substr(0, path.rfind('/') + 1), location));
}

std::string Url::origin() const {
  return concat(secure ? "https://" : "http://",
                host.find(':') == kNowhere ? host : concat("[", host, "]"),
                port == usual_port(secure) ? "" : concat(":", port));
}

std::string escape(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (ascii::is_letter_or_digit(c) || std::string_view("-._~").find(c) != kNowhere) {
      result += c;
    } else {
      result += {'%', kDigits[byte / 16], kDigits[byte % 16]};
    }
  }
  return result;
}

std::optional<Url> proxy_for(const Url& url) {
  const std::string proxy =
      url.secure ? first_variable({"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"})
                 : first_variable({"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"});
  if (proxy.empty() || is_exempt(url)) return std::nullopt;
  std::optional<Url> parsed = Url::parse(proxy.find("://") == kNowhere ? "http://" + proxy : proxy);
  if (!parsed || parsed->secure) {
    // The value stays out of the message, since it may hold a password.
    fail(ErrorKind::Unsupported, "Only plain HTTP proxies are supported; set ",
         url.secure ? "https_proxy" : "http_proxy", " to http://HOST:PORT.");
  }
  return parsed;
}

}  // namespace weft::http
