#pragma once

#include <weft/tokenizer.h>

#include <cstdint>
#include <optional>

#include "formats/gguf_metadata.h"

// A tokenizer and its chat template as a GGUF file's `tokenizer.*` keys.

namespace weft {

[[nodiscard]] bool has_tokenizer(const GgufMetadata& metadata);

/// Nothing if the file has no vocabulary.
[[nodiscard]] std::optional<Tokenizer> tokenizer_from_gguf(const GgufMetadata& metadata);

/// llama.cpp wants a token for each row of the embedding, so unused ones fill up `vocab_size`.
/// Throws `Unsupported` for a tokenizer that GGUF cannot describe.
void write_gguf_metadata(const Tokenizer& tokenizer, std::int64_t vocab_size,
                         GgufMetadata& metadata);

/// Puts the tokenizer's chat templates, if it has any, in place of those in `metadata`.
void write_gguf_templates(const Tokenizer& tokenizer, GgufMetadata& metadata);

}  // namespace weft
