#pragma once

#include <weft/tokenizer.h>

#include <algorithm>

#include "text/definition.h"

namespace weft::text {

/// Whether the ids that both have mean the same. Added tokens are left out, since a GGUF file fills
/// its vocabulary up with unused ones where another tokenizer may have real ones.
[[nodiscard]] inline bool have_same_tokens(const Tokenizer& a, const Tokenizer& b) {
  for (std::int32_t id = 0; id < std::min(a.size(), b.size()); ++id) {
    const bool is_added = a.definition().added_token(id) || b.definition().added_token(id);
    if (!is_added && a.token(id) != b.token(id)) return false;
  }
  return true;
}

}  // namespace weft::text
