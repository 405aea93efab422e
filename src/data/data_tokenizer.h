#pragma once

// Tokenizers that are made from the data.

#include <weft/tokenizer.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "data/corpus.h"

namespace weft::data {

/// The value of `--tokenizer` that asks for the data's own characters.
inline constexpr const char* kCharacters = "char";

/// The SIZE of "bpe:SIZE", and nothing for other names. Throws if it is no size.
[[nodiscard]] std::optional<std::int32_t> bpe_size(std::string_view name);

[[nodiscard]] inline bool is_made_from_data(std::string_view name) {
  return name == kCharacters || bpe_size(name);
}

/// "char" has a token for each character of both corpora, and an end of text if one has several
/// documents. A BPE learns from `training` alone.
[[nodiscard]] Tokenizer make_tokenizer(std::string_view name, const Corpus& training,
                                       const Corpus& validation, const Listener& listener);

}  // namespace weft::data
