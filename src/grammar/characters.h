#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/expressions.h"

// Characters, as the bytes that spell them within a string.

namespace weft::grammar {

inline constexpr char32_t kLastCode = 0x10FFFF;

struct CodeRange {
  char32_t first = 0;
  char32_t last = 0;
};
using CodeSet = std::vector<CodeRange>;

[[nodiscard]] CodeSet complement_of(CodeSet set);

/// Either gives each character just one spelling, so that comparing bytes compares characters.
enum class Spelling : std::uint8_t {
  Verbatim,  ///< UTF-8.
  Escaped,   ///< The same, but with the escapes that JSON demands.
};

[[nodiscard]] std::string spelled(std::string_view text, Spelling spelling);

/// One character of the set. Surrogates are no characters.
[[nodiscard]] Expr character_in(Expressions& out, const CodeSet& set, Spelling spelling);

[[nodiscard]] inline Expr any_character(Expressions& out, Spelling spelling) {
  return character_in(out, {{0, kLastCode}}, spelling);
}

/// One character in any way that JSON allows, such as "\u00e9" for "é".
[[nodiscard]] Expr any_json_character(Expressions& out);

}  // namespace weft::grammar
