#pragma once

// All that needs Unicode's tables. Native builds have them from PCRE2 and utf8proc, and a browser
// lends its own. Every text here is valid UTF-8.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace weft::unicode {

/// A regular expression.
class Pattern {
 public:
  using Visitor = std::function<void(std::string_view word)>;

  virtual ~Pattern() = default;
  /// Visits the matches and what lies between them. None is empty, and together they are the text.
  virtual void split(std::string_view text, const Visitor& visit) const = 0;
};

/// `pattern` is as tokenizer.json has it. Throws if the engine rejects it.
[[nodiscard]] std::unique_ptr<Pattern> compile(std::string_view pattern);

/// The NFC of `text`.
[[nodiscard]] std::string composed(std::string_view text);

[[nodiscard]] char32_t to_upper(char32_t code);
[[nodiscard]] char32_t to_lower(char32_t code);
/// Whether its category is neither Other nor Separator.
[[nodiscard]] bool is_visible(char32_t code);

}  // namespace weft::unicode
