#pragma once

#include <string_view>

#include "formats/json.h"
#include "text/definition.h"

// Hugging Face's tokenizer files. A part that would change the ids, and that `Definition` cannot
// express, is refused by name.

namespace weft::text {

[[nodiscard]] constexpr std::string_view prepend_scheme(PrefixSpace prefix) {
  if (prefix == PrefixSpace::Never) return "never";
  return prefix == PrefixSpace::First ? "first" : "always";
}

[[noreturn]] void refuse_feature(std::string_view source, std::string_view feature);

/// From `tokenizer.json`. `source` names it in errors.
[[nodiscard]] Definition read_tokenizer(const Json& tokenizer, std::string_view source);

/// Applies the parts of `tokenizer.json` that `write_pipeline` writes.
void read_pipeline(const Json& tokenizer, std::string_view source, Definition& definition);

/// Applies its normaliser, pre-tokenizer and decoder.
void read_stages(const Json& tokenizer, std::string_view source, Definition& definition);

/// Applies its post-processor, once all tokens are known.
void read_post_processor(const Json& tokenizer, std::string_view source, Definition& definition);

/// From `vocab.json` and `merges.txt`. `source` names the latter in errors.
[[nodiscard]] Definition read_merges(const Json& vocabulary, std::string_view merges,
                                     std::string_view source);

/// Applies `added_tokens.json`, which older folders have beside `vocab.json`.
void read_added_tokens(const Json& tokens, Definition& definition);

/// Applies `tokenizer_config.json`, or an empty object in its place. It comes last.
void read_config(const Json& config, std::string_view source, Definition& definition);

/// The added tokens, normaliser, pre-tokenizer and decoder of `tokenizer.json`.
[[nodiscard]] Json write_pipeline(const Definition& definition);

/// `tokenizer.json`.
[[nodiscard]] Json write_tokenizer(const Definition& definition);

/// `tokenizer_config.json`.
[[nodiscard]] Json write_config(const Definition& definition);

}  // namespace weft::text
