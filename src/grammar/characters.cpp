#include "grammar/characters.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/utf8.h"
#include "formats/json.h"

namespace weft::grammar {
namespace {

/// The characters whose UTF-8 has one, two, three and four bytes, around the surrogates.
constexpr std::array<CodeRange, 5> kSameLength{
    {{0, 0x7F}, {0x80, 0x7FF}, {0x800, 0xD7FF}, {0xE000, 0xFFFF}, {0x10000, kLastCode}}};

std::string utf8_of(char32_t code) {
  std::string bytes;
  utf8::append(bytes, code);
  return bytes;
}

/// Each byte after the first holds six bits. The range is cut until it is the product of one range
/// for each byte.
void add_sequences(Expressions& out, CodeRange range, std::vector<Expr>& choices) {
  const auto [first, last] = range;
  const std::string low = utf8_of(first);
  const std::string high = utf8_of(last);
  for (unsigned trailing = 1; trailing < low.size(); ++trailing) {
    const char32_t bits = (1U << (6 * trailing)) - 1;
    const bool is_whole = (first & bits) == 0 && (last & bits) == bits;
    if (is_whole || (first | bits) == (last | bits)) continue;
    const char32_t cut = (first & bits) != 0 ? first | bits : (last & ~bits) - 1;
    add_sequences(out, {first, cut}, choices);
    add_sequences(out, {cut + 1, last}, choices);
    return;
  }
  std::vector<Expr> bytes;
  bytes.reserve(low.size());
  for (std::size_t i = 0; i < low.size(); ++i) {
    bytes.push_back(
        out.byte_range(static_cast<unsigned char>(low[i]), static_cast<unsigned char>(high[i])));
  }
  choices.push_back(out.sequence(bytes));
}

bool needs_escape(char32_t code) { return code < ' ' || code == '"' || code == '\\'; }

}  // namespace

CodeSet complement_of(CodeSet set) {
  std::ranges::sort(set, {}, &CodeRange::first);
  CodeSet others;
  char32_t next = 0;
  for (const auto [first, last] : set) {
    if (first > next) others.push_back({next, first - 1});
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= kLastCode) others.push_back({next, kLastCode});
  return others;
}

std::string spelled(std::string_view text, Spelling spelling) {
  if (spelling == Spelling::Verbatim) return std::string(text);
  const std::string quoted = Json(text).dump();
  return quoted.substr(1, quoted.size() - 2);
}

Expr character_in(Expressions& out, const CodeSet& set, Spelling spelling) {
  std::vector<Expr> choices;
  std::string single_bytes;
  for (const auto [first, last] : set) {
    for (char32_t code = first; code <= std::min<char32_t>(last, 0x7F); ++code) {
      if (spelling == Spelling::Escaped && needs_escape(code)) {
        choices.push_back(out.literal(spelled(utf8_of(code), spelling)));
      } else {
        single_bytes += static_cast<char>(code);
      }
    }
    for (const CodeRange own : std::span(kSameLength).subspan(1)) {
      const CodeRange common{std::max(first, own.first), std::min(last, own.last)};
      if (common.first <= common.last) add_sequences(out, common, choices);
    }
  }
  choices.push_back(out.one_of(single_bytes));
  return out.either(choices);
}

Expr any_json_character(Expressions& out) {
  const Expr digit = out.one_of("0123456789abcdefABCDEF");
  const auto unit = [&](std::string_view first, Expr second) {
    return out.sequence({out.literal("\\u"), out.one_of(first), second, digit, digit});
  };
  const Expr unescaped =
      character_in(out, complement_of({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}), Spelling::Verbatim);
  const Expr surrogate_pair =
      out.sequence({unit("dD", out.one_of("89abAB")), unit("dD", out.one_of("cdefCDEF"))});
  return out.either({unescaped, out.sequence({out.literal("\\"), out.one_of("\"\\/bfnrt")}),
                     unit("0123456789abcefABCEF", digit), unit("dD", out.byte_range('0', '7')),
                     surrogate_pair});
}

}  // namespace weft::grammar
