#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "text/definition.h"

// SentencePiece lists its tokens by id, each with a type. GGUF has adopted the list and the types.

namespace weft::text {

enum TokenType : std::uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

/// Fills the spellings and the added tokens of an empty definition. There is a type for each token.
void read_typed_tokens(std::span<const std::string_view> tokens,
                       std::span<const std::int64_t> types, Definition& definition);

}  // namespace weft::text
