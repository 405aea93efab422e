#pragma once

#include <optional>
#include <string>
#include <string_view>

// GPT-2's files spell each byte as a printable character: a visible Latin-1 character stands for
// itself, and the other 68 bytes take U+0100 onward. So a space is "Ġ".

namespace weft::text {

/// The bytes that a token's spelling means. One with any other character means its own UTF-8.
[[nodiscard]] std::string spelled_bytes(std::string_view spelling);

/// The byte that a character spells, or -1.
[[nodiscard]] int spelled_byte(char32_t code);

/// The byte that one of SentencePiece's tokens "<0x00>" to "<0xFF>" names.
[[nodiscard]] std::optional<unsigned char> named_byte(std::string_view spelling);

}  // namespace weft::text
