#pragma once

#include <weft/language_model.h>

#include <vector>

#include "formats/gguf.h"

namespace weft::models {

/// Refuses by name each architecture and setting that Weft cannot honour.
[[nodiscard]] ModelConfig config_from_gguf(const Gguf& file);

/// The keys that llama.cpp needs to run such a model without a vocabulary. Throws `Unsupported` for
/// a setting that GGUF cannot describe.
[[nodiscard]] GgufMetadata gguf_metadata_of(const ModelConfig& config);

/// The values of `rope_freqs`, which is how GGUF holds Llama 3's scaling; none if it needs none.
[[nodiscard]] std::vector<float> gguf_rope_divisors(const ModelConfig& config);

/// Names those of the config's end-of-text ids that `metadata` lacks. GGUF has keys for three,
/// and any more go into one of Weft's own.
void add_end_ids(const ModelConfig& config, GgufMetadata& metadata);

}  // namespace weft::models
