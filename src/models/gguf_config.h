#pragma once

#include <weft/language_model.h>

#include <string_view>

#include "models/gguf_keys.h"

namespace weft::models {

inline constexpr const char* kArchitectureKey = "general.architecture";

inline constexpr std::string_view kGgufEmbedding = "token_embd.weight";
inline constexpr std::string_view kGgufPositions = "position_embd.weight";
inline constexpr std::string_view kGgufTokenTypes = "token_types.weight";
inline constexpr std::string_view kGgufHead = "output.weight";

/// Refuses by name each architecture and setting that Weft cannot honour.
[[nodiscard]] ModelConfig config_from_gguf(const Gguf& file);

/// What llama.cpp needs to run such a model without a vocabulary. Throws `Unsupported` for a
/// setting that GGUF cannot describe.
[[nodiscard]] GgufHeader gguf_header_of(const ModelConfig& config);

/// Names those of the config's end-of-text ids that `metadata` lacks. GGUF has keys for three,
/// and any more go into one of Weft's own.
void add_end_ids(const ModelConfig& config, GgufMetadata& metadata);

}  // namespace weft::models
