#include "text/jinja/text.h"

#include <algorithm>
#include <set>

#include "base/utf8.h"
#include "text/jinja/bounds.h"
#include "text/unicode.h"

namespace weft::jinja {
namespace {

utf8::Character character_at(const Text& text, std::size_t offset) {
  return utf8::first_character(std::string_view(text.bytes()).substr(offset));
}

/// The offset of the first character from `offset` on for which `skips` is false.
template <class Predicate>
std::size_t skip(const Text& text, std::size_t offset, Predicate skips) {
  while (offset < text.size()) {
    const utf8::Character character = character_at(text, offset);
    if (!skips(character.code)) break;
    offset += character.size;
  }
  return offset;
}

/// Each piece costs memory of its own, however short it is.
void add_piece(std::vector<Text>& pieces, Text piece, Budget& budget) {
  budget.spend(sizeof(Text) + piece.size());
  check_size(pieces.size() * sizeof(Text));
  pieces.push_back(std::move(piece));
}

std::vector<Text> split_at_spaces(const Text& text, std::int64_t most, Budget& budget) {
  budget.spend_on_reading(text.size());
  std::vector<Text> pieces;
  for (std::size_t begin = skip(text, 0, is_space); begin < text.size();) {
    const std::size_t end = std::ssize(pieces) == most
                                ? text.size()
                                : skip(text, begin, [](char32_t code) { return !is_space(code); });
    add_piece(pieces, text.part(begin, end), budget);
    begin = skip(text, end, is_space);
  }
  return pieces;
}

}  // namespace

Text Text::part(std::size_t begin, std::size_t end) const {
  Text result;
  result.bytes_ = bytes_.substr(begin, end - begin);
  result.origins_ = origins_.substr(begin, end - begin);
  return result;
}

void Text::append(std::string_view bytes, Origin origin) {
  check_size(size() + bytes.size());
  bytes_ += bytes;
  origins_.append(bytes.size(), static_cast<char>(origin));
}

void Text::append(const Text& other) {
  check_size(size() + other.size());
  bytes_ += other.bytes_;
  origins_ += other.origins_;
}

bool is_space(char32_t code) {
  constexpr std::u32string_view kOthers = U"\x85\xA0\x1680\x2028\x2029\x202F\x205F\x3000";
  if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  return (code >= 0x2000 && code <= 0x200A) || kOthers.find(code) != std::u32string_view::npos;
}

std::vector<std::size_t> character_offsets(std::string_view text) {
  std::vector<std::size_t> offsets{0};
  while (offsets.back() < text.size()) {
    offsets.push_back(offsets.back() + utf8::first_character(text.substr(offsets.back())).size);
  }
  return offsets;
}

std::size_t count_characters(std::string_view text, Budget& budget) {
  budget.spend_on_reading(text.size());
  std::size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(utf8::first_character(text).size);
  return count;
}

std::size_t find(std::string_view text, std::string_view part, Budget& budget) {
  if (part.empty()) return 0;
  for (std::size_t from = 0;;) {
    const std::size_t place = text.find(part.front(), from);
    budget.spend(std::min(place, text.size()) - from + part.size());
    if (place == std::string_view::npos || text.substr(place).starts_with(part)) return place;
    from = place + 1;
  }
}

Text strip(const Text& text, Ends ends, const Text* characters) {
  std::set<char32_t> codes;
  for (std::size_t offset = 0; characters && offset < characters->size();) {
    const utf8::Character character = character_at(*characters, offset);
    codes.insert(character.code);
    offset += character.size;
  }
  const auto goes = [&](char32_t code) {
    return characters ? codes.contains(code) : is_space(code);
  };

  const std::size_t begin = ends == Ends::Right ? 0 : skip(text, 0, goes);
  if (ends == Ends::Left) return text.part(begin, text.size());
  std::size_t end = begin;
  for (std::size_t next = skip(text, end, goes); next < text.size(); next = skip(text, end, goes)) {
    end = next + character_at(text, next).size;
  }
  return text.part(begin, end);
}

std::vector<Text> split(const Text& text, const Text* separator, std::int64_t most,
                        Budget& budget) {
  if (!separator) return split_at_spaces(text, most, budget);
  if (separator->size() == 0) fault("splits at an empty separator");
  std::vector<Text> pieces;
  std::size_t begin = 0;
  while (std::ssize(pieces) != most) {
    const std::size_t size =
        jinja::find(std::string_view(text.bytes()).substr(begin), separator->bytes(), budget);
    if (size == std::string_view::npos) break;
    add_piece(pieces, text.part(begin, begin + size), budget);
    begin += size + separator->size();
  }
  pieces.push_back(text.part(begin, text.size()));
  return pieces;
}

Text change_case(const Text& text, Case wanted, Budget& budget) {
  budget.spend_on_rewriting(text.size());
  constexpr std::u32string_view kBeforeWords = U"-({[<";
  Text result;
  bool upper = wanted != Case::Lower;
  for (std::size_t offset = 0; offset < text.size();) {
    const utf8::Character character = character_at(text, offset);
    const char32_t code = character.code;
    std::string bytes;
    utf8::append(bytes, upper ? unicode::to_upper(code) : unicode::to_lower(code));
    result.append(bytes, text.origin(offset));
    offset += character.size;
    const bool ends_word =
        is_space(character.code) || kBeforeWords.find(character.code) != std::u32string_view::npos;
    upper = wanted == Case::Upper || (wanted == Case::Title && ends_word);
  }
  return result;
}

}  // namespace weft::jinja
