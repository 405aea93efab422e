#include "base/utf8.h"

#include <algorithm>
#include <array>

namespace weft::utf8 {
namespace {

using State = Character::State;

constexpr std::size_t kLongestCharacter = 4;

unsigned byte_at(std::string_view text, std::size_t i) {
  return static_cast<unsigned char>(text[i]);
}

/// Those that a terminal may act on: C0, delete and C1.
bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7F && code <= 0x9F); }

/// Embeddings, overrides and isolates, which make a line read in another order than its own.
bool reorders(char32_t code) {
  return (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

Character first_character(std::string_view text) {
  const unsigned lead = byte_at(text, 0);
  if (lead < 0x80) return {lead, 1, State::Valid};
  if (lead < 0xC2 || lead > 0xF4) return {kReplacement, 1, State::Invalid};

  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes beyond U+10FFFF.
  unsigned lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if (i == text.size()) return {kReplacement, i, State::Incomplete};
    const unsigned byte = byte_at(text, i);
    if (byte < lowest || byte > highest) return {kReplacement, i, State::Invalid};
    code = code << 6U | (byte & 0x3FU);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {code, size, State::Valid};
}

void append(std::string& text, char32_t code) {
  constexpr std::array<unsigned, kLongestCharacter> kLeadBits{0x00, 0xC0, 0xE0, 0xF0};
  unsigned following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeadBits[following] | code >> (6 * following));
  while (following-- > 0) text += static_cast<char>(0x80U | (code >> (6 * following) & 0x3FU));
}

std::size_t valid_prefix(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size()) {
    if (byte_at(text, size) < 0x80) {
      ++size;
      continue;
    }
    const Character character = first_character(text.substr(size));
    if (!character.valid()) break;
    size += character.size;
  }
  return size;
}

std::size_t complete_prefix(std::string_view text) {
  for (std::size_t tail = 1; tail < kLongestCharacter && tail <= text.size(); ++tail) {
    const std::size_t start = text.size() - tail;
    if (first_character(text.substr(start)).state == State::Incomplete) return start;
  }
  return text.size();
}

std::string replace_invalid(std::string_view text) {
  std::string result;
  while (true) {
    const std::size_t valid = valid_prefix(text);
    result += text.substr(0, valid);
    if (valid == text.size()) return result;
    append(result, kReplacement);
    text.remove_prefix(valid + first_character(text.substr(valid)).size);
  }
}

std::string for_terminal(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    if (text.starts_with("\r\n")) text.remove_prefix(1);
    const auto [code, size, state] = first_character(text);
    if (is_control(code) && code != '\n' && code != '\t') {
      result += {'\\', 'x', kDigits[code / 16], kDigits[code % 16]};
    } else if (reorders(code)) {
      result += {'\\', 'u', '2', '0', kDigits[code / 16 % 16], kDigits[code % 16]};
    } else {
      append(result, code);
    }
    text.remove_prefix(size);
  }
  return result;
}

}  // namespace weft::utf8
