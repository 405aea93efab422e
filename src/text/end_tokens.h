#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/definition.h"

// Files rarely say which tokens end a turn, so they are also known by their texts, as in llama.cpp.

namespace weft::text {

/// Whether some family of models ends a text or a turn with a token of this text.
[[nodiscard]] bool is_end_text(std::string_view text);

/// The tokens that the definition names as ends, and the special ones with such a text, sorted.
[[nodiscard]] std::vector<std::int32_t> end_ids_of(const Definition& definition);

/// Makes special each token that is named as an end or has the text of one, since converters often
/// give those the wrong type. A token that ordinary text is made of stays as it is: a line break
/// may be named as an end, and Qwen has learnt "</s>" from web pages. The merges must be complete.
void make_ends_special(Definition& definition);

}  // namespace weft::text
