#pragma once

#include <weft/tokenizer.h>

#include <cstdint>
#include <string_view>
#include <vector>

// Filling in the middle, from "Efficient Training of Language Models to Fill in the Middle"
// (Bavarian et al., 2022): the model reads the texts before and after a gap, and writes the gap.

namespace weft::chat {

struct InfillPrompt {
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> end_ids;  ///< The tokens that end the gap, besides the usual ones.
};

/// Throws `Unsupported` if the vocabulary lacks the tokens for it.
[[nodiscard]] InfillPrompt infill_prompt(const Tokenizer& tokenizer, std::string_view prefix,
                                         std::string_view suffix);

}  // namespace weft::chat
