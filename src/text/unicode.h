#pragma once

// All that needs Unicode's tables. Native builds have them from PCRE2 and utf8proc, and a browser
// lends its own. Every text here is valid UTF-8.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace weft::unicode {

/// What patterns may still spend on one text. A step tries one item of a pattern, or moves by a
/// byte.
struct Effort {
  /// Earned for each byte that a pattern reaches.
  static constexpr std::int64_t kStepsPerByte = 256;

  std::int64_t steps = std::int64_t{1} << 22;
};

/// A regular expression.
class Pattern {
 public:
  using Visitor = std::function<void(std::string_view word)>;

  virtual ~Pattern() = default;
  /// Visits the matches and what lies between them. None is empty, and together they are the text.
  virtual void split(std::string_view text, Effort& effort, const Visitor& visit) const = 0;
};

/// `pattern` is as tokenizer.json has it. Throws if the engine rejects it. Unless it
/// `is_linear`, splitting counts its steps, which is slower, and throws when they run out. A
/// browser's engine cannot count.
[[nodiscard]] std::unique_ptr<Pattern> compile(std::string_view pattern, bool is_linear);

/// The NFC of `text`.
[[nodiscard]] std::string composed(std::string_view text);

/// The NFD of one character.
[[nodiscard]] std::string decomposed(char32_t code);

enum class Category : std::uint8_t {
  Other,
  Control,  ///< Cc, Cf and Co.
  Mark,     ///< Mn.
  Punctuation,
};
[[nodiscard]] Category category(char32_t code);

/// Unicode's White_Space property.
[[nodiscard]] constexpr bool is_white_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  constexpr std::u32string_view kOthers = U"\u0085\u00A0\u1680\u2028\u2029\u202F\u205F\u3000";
  return (code >= 0x2000 && code <= 0x200A) || kOthers.find(code) != std::u32string_view::npos;
}

[[nodiscard]] char32_t to_upper(char32_t code);
[[nodiscard]] char32_t to_lower(char32_t code);
/// Whether its category is neither Other nor Separator.
[[nodiscard]] bool is_visible(char32_t code);

}  // namespace weft::unicode
