#pragma once

#include <weft/error.h>
#include <weft/types.h>

#include <concepts>
#include <string>
#include <string_view>

namespace weft {

/// `number` with up to six significant digits.
[[nodiscard]] std::string number_text(double number);
/// "1.5 GiB".
[[nodiscard]] std::string bytes_text(std::uint64_t bytes);

namespace detail {

template <class T>
void append(std::string& text, const T& part) {
  if constexpr (std::same_as<T, char> || std::convertible_to<const T&, std::string_view>) {
    text += part;
  } else if constexpr (std::integral<T>) {
    text += std::to_string(part);
  } else if constexpr (std::floating_point<T>) {
    text += number_text(static_cast<double>(part));
  } else if constexpr (requires { part.string(); }) {
    text += part.string();
  } else {
    text += to_string(part);
  }
}

}  // namespace detail

/// Joins strings, numbers, paths, shapes and types. It stands in for <format>, which would double
/// the compile time of most files.
template <class... Parts>
[[nodiscard]] std::string concat(const Parts&... parts) {
  std::string text;
  (detail::append(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, concat(parts...));
}

/// Throws `InvalidArgument` unless `condition` holds.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) fail(ErrorKind::InvalidArgument, parts...);
}

}  // namespace weft
