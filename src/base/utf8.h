#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace weft::utf8 {

inline constexpr char32_t kReplacement = 0xFFFD;

/// What stands at the start of some bytes.
struct Character {
  enum class State { Valid, Invalid, Incomplete };

  char32_t code;     ///< `kReplacement` unless valid.
  std::size_t size;  ///< If not valid, the most bytes that could begin a character, or else 1.
  State state;

  [[nodiscard]] bool valid() const { return state == State::Valid; }
};

/// `text` must not be empty.
[[nodiscard]] Character first_character(std::string_view text);

void append(std::string& text, char32_t code);

/// The number of bytes before the first that is not part of a valid character.
[[nodiscard]] std::size_t valid_prefix(std::string_view text);
[[nodiscard]] inline bool is_valid(std::string_view text) {
  return valid_prefix(text) == text.size();
}

/// The size of `text` less a last character that further bytes could still complete.
[[nodiscard]] std::size_t complete_prefix(std::string_view text);

/// Each invalid sequence becomes U+FFFD, as in Python and in browsers.
[[nodiscard]] std::string replace_invalid(std::string_view text);

/// Text from a model or a file, made harmless to a terminal: invalid sequences are replaced, and
/// control characters but line feed and tab are spelled out, as "\x1b". A CR before a LF is
/// dropped.
[[nodiscard]] std::string for_terminal(std::string_view text);

}  // namespace weft::utf8
