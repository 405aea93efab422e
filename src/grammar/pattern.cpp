#include "grammar/pattern.h"

#include <optional>
#include <ranges>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"

namespace weft::grammar {
namespace {

/// Engines disagree about a few spaces. Those count as spaces only where spaces are forbidden, so
/// that every validator accepts the result.
CodeSet spaces(bool with_disputed) {
  CodeSet set{{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
              {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
              {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
  if (with_disputed) set.insert(set.end(), {{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}});
  return set;
}

class Parser {
 public:
  Parser(Expressions& out, std::string_view pattern, Spelling spelling)
      : out_(out),
        pattern_(pattern),
        rest_(pattern),
        spelling_(spelling),
        any_text_(out.repeat(any_character(out, spelling))) {}

  Expr whole() {
    if (pattern_.size() > kLongestPattern) refuse(concat("over ", kLongestPattern, " bytes"));
    const Expr result = to_the_end(Start::Anywhere);
    if (!rest_.empty()) refuse("an unmatched )");
    return result;
  }

 private:
  /// Where a match may begin: anywhere in the string, at its start, or at a later place.
  enum class Start : std::uint8_t { Anywhere, OfString, Later };

  [[noreturn]] void refuse(std::string_view what) const {
    constexpr std::size_t kLongestQuote = 80;
    fail(ErrorKind::Unsupported, "The schema's \"pattern\" ",
         utf8::replace_invalid(pattern_.substr(0, kLongestQuote)), " has ", what,
         ", which Weft cannot enforce; rewrite it or leave it out.");
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t take_character() {
    if (rest_.empty()) refuse("an unfinished part");
    const utf8::Character character = utf8::first_character(rest_);
    rest_.remove_prefix(character.size);
    return character.code;
  }

  [[nodiscard]] bool ends_branch() const {
    return rest_.empty() || rest_[0] == '|' || rest_[0] == ')';
  }

  Expr branches(const auto& branch) {
    if (++depth_ > kDeepestNesting) refuse("groups that nest too deeply");
    std::vector<Expr> choices{branch()};
    while (take("|")) choices.push_back(branch());
    --depth_;
    return out_.either(choices);
  }

  Expr closed(Expr inside) {
    if (!take(")")) refuse("an unmatched (");
    return inside;
  }

  /// Branches, each with all that follows it up to the string's end. A lookahead or a $ is then
  /// just a second condition on that rest.
  Expr to_the_end(Start start) {
    return branches([&] {
      const bool is_anchored = start != Start::Later && take("^");
      const bool floats = start == Start::Anywhere && !is_anchored;
      bool is_at_start = start != Start::Later && !floats;
      std::vector<std::pair<Expr, bool>> items;  // Each with whether it is a condition.
      while (!ends_branch()) {
        const std::optional<Expr> condition = assertion(is_at_start);
        is_at_start = is_at_start && condition;
        items.emplace_back(condition ? *condition : quantified(), condition.has_value());
      }
      Expr rest = any_text_;
      for (const auto& [item, is_condition] : std::views::reverse(items)) {
        rest = is_condition ? out_.both({item, rest}) : out_.sequence({item, rest});
      }
      return floats ? out_.sequence({any_text_, rest}) : rest;
    });
  }

  std::optional<Expr> assertion(bool is_at_start) {
    const Start start = is_at_start ? Start::OfString : Start::Later;
    if (take("$")) return kEmpty;
    if (take("(?=")) return closed(to_the_end(start));
    if (take("(?!")) return out_.other_than(closed(to_the_end(start)));
    return std::nullopt;
  }

  Expr quantified() {
    const Expr part = atom();
    const std::optional<std::pair<std::int64_t, std::int64_t>> counts = quantifier();
    if (!counts) return part;
    take("?");  // A lazy repeat matches the same strings.
    return out_.repeat(part, counts->first, counts->second);
  }

  std::optional<std::pair<std::int64_t, std::int64_t>> quantifier() {
    if (take("*")) return {{0, kUnbounded}};
    if (take("+")) return {{1, kUnbounded}};
    if (take("?")) return {{0, 1}};
    if (!take("{")) return std::nullopt;
    std::string_view inside = rest_.substr(0, rest_.find('}'));
    if (inside.size() == rest_.size()) refuse("an unmatched {");
    rest_.remove_prefix(inside.size() + 1);
    const bool is_exact = inside.find(',') == std::string_view::npos;
    const auto least = ascii::parse<std::int32_t>(ascii::take_until(inside, ','));
    auto most = is_exact ? least : ascii::parse<std::int32_t>(inside);
    if (!is_exact && inside.empty()) most = kUnbounded;
    if (!least || !most || *least < 0 || *least > *most) refuse("a bad count in braces");
    return {{*least, *most}};
  }

  Expr atom() {
    if (take("(")) return group();
    if (take("[")) return character_in(out_, bracketed(), spelling_);
    if (take(".")) {
      return character_in(out_, complement_of({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}),
                          spelling_);
    }
    if (rest_[0] == '^' || rest_[0] == '$') refuse("an anchor within it");
    if (rest_[0] == '*' || rest_[0] == '+' || rest_[0] == '?') refuse("a repeat of nothing");
    return character_in(out_, characters(false), spelling_);
  }

  Expr group() {
    const bool looks_behind = rest_.starts_with("?<=") || rest_.starts_with("?<!");
    if (!looks_behind && (take("?<") || take("?P<"))) {
      ascii::take_until(rest_, '>');
    } else if (!take("?:") && rest_.starts_with('?')) {
      refuse("a lookbehind, a flag or a lookahead within a group");
    }
    return closed(branches([&] {
      std::vector<Expr> parts;
      while (!ends_branch()) parts.push_back(quantified());
      return out_.sequence(parts);
    }));
  }

  CodeSet bracketed() {
    const bool is_negated = take("^");
    const auto is_single = [](const CodeSet& set) {
      return set.size() == 1 && set[0].first == set[0].last;
    };
    CodeSet all;
    while (!take("]")) {
      CodeSet own = characters(is_negated);
      if (is_single(own) && !rest_.starts_with("-]") && take("-")) {
        const CodeSet end = characters(is_negated);
        if (!is_single(end) || end[0].last < own[0].first) refuse("a bad range");
        own[0].last = end[0].last;
      }
      all.insert(all.end(), own.begin(), own.end());
    }
    return is_negated ? complement_of(all) : all;
  }

  /// One character, or an escape that stands for several.
  CodeSet characters(bool are_forbidden) {
    static const CodeSet digits{{'0', '9'}};
    static const CodeSet word{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (take("\\d")) return digits;
    if (take("\\D")) return complement_of(digits);
    if (take("\\w")) return word;
    if (take("\\W")) return complement_of(word);
    if (take("\\s")) return spaces(are_forbidden);
    if (take("\\S")) return complement_of(spaces(!are_forbidden));
    const char32_t code = take("\\") ? escaped() : take_character();
    return {{code, code}};
  }

  char32_t escaped() {
    const char32_t code = take_character();
    constexpr std::u32string_view kLetters = U"nrtfv0";
    if (const std::size_t i = kLetters.find(code); i != std::u32string_view::npos) {
      return U"\n\r\t\f\v"[i];
    }
    if (code == 'x' || code == 'u') {
      const std::size_t size = code == 'x' ? 2 : 4;
      const auto value = ascii::parse<std::uint16_t>(rest_.substr(0, size), 16);
      if (!value || rest_.size() < size) refuse("a bad character code");
      rest_.remove_prefix(size);
      return *value;
    }
    if (code < 0x80 && ascii::is_letter_or_digit(static_cast<char>(code))) {
      refuse(concat("the escape \\", static_cast<char>(code)));
    }
    return code;
  }

  Expressions& out_;
  std::string_view pattern_;
  std::string_view rest_;
  Spelling spelling_;
  Expr any_text_;
  int depth_ = 0;
};

}  // namespace

Expr strings_with(Expressions& out, std::string_view pattern, Spelling spelling) {
  return Parser(out, pattern, spelling).whole();
}

}  // namespace weft::grammar
