#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::jinja {

struct Token {
  enum class Kind : std::uint8_t {
    Data,  ///< Text outside the tags.
    Word,  ///< A name or a keyword.
    Sign,  ///< An operator, a bracket, or one of `{{`, `}}`, `{%` and `%}`.
    Number,
    String,  ///< With its escapes resolved.
    End,
  };

  Kind kind = Kind::End;
  std::string text;
  int line = 0;
};

/// The tokens of a template, and then `End`. Comments go, and so does the white space that `-`,
/// `trim_blocks` and `lstrip_blocks` remove. After an error, `line` says where it is.
[[nodiscard]] std::vector<Token> lex(std::string_view source, int& line);

}  // namespace weft::jinja
