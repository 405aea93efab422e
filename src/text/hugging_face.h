#pragma once

#include <string_view>

#include "formats/json.h"
#include "text/definition.h"

// Hugging Face's tokenizer files. A part that would change the ids, and that `Definition` cannot
// express, is refused by name.

namespace weft::text {

/// The type of decoder that joins tokens as `Tokenizer::decode` does.
[[nodiscard]] constexpr std::string_view decoder_for(Alphabet alphabet) {
  return alphabet == Alphabet::Bytes ? "ByteLevel" : "Fuse";
}

/// From `tokenizer.json`. `source` names it in errors.
[[nodiscard]] Definition read_tokenizer(const Json& tokenizer, std::string_view source);

/// From `vocab.json` and `merges.txt`. `source` names the latter in errors.
[[nodiscard]] Definition read_merges(const Json& vocabulary, std::string_view merges,
                                     std::string_view source);

/// Applies `added_tokens.json`, which older folders have beside `vocab.json`.
void read_added_tokens(const Json& tokens, Definition& definition);

/// Applies `tokenizer_config.json`, or an empty object in its place. It comes last.
void read_config(const Json& config, std::string_view source, Definition& definition);

/// `tokenizer.json`.
[[nodiscard]] Json write_tokenizer(const Definition& definition);

/// `tokenizer_config.json`.
[[nodiscard]] Json write_config(const Definition& definition);

}  // namespace weft::text
