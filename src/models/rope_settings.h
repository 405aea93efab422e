#pragma once

// A `RopeConfig` in both formats. A `size` is the number of a head's elements that it turns.

#include <weft/language_model.h>

#include "formats/json.h"
#include "models/gguf_keys.h"

namespace weft::models {

/// The tensor in which GGUF holds Llama 3's scaling, and any other divisors.
inline constexpr std::string_view kGgufRopeDivisors = "rope_freqs.weight";

/// The object that holds them in a `config.json`, under its old name or its new one. It may be
/// empty.
[[nodiscard]] Json rope_settings_in(const Json& json);
/// Puts `settings` in that object's place.
void set_rope_settings(Json& json, Json settings);

[[nodiscard]] RopeConfig rope_from_json(const Json& json, const std::string& source,
                                        std::int64_t context);
/// The value of "rope_scaling".
[[nodiscard]] Json rope_to_json(const RopeConfig& rope, std::int64_t size, std::int64_t context);

[[nodiscard]] RopeConfig rope_from_gguf(const GgufKeys& keys, std::int64_t context,
                                        std::int64_t size);
void rope_to_gguf(const RopeConfig& rope, std::int64_t size, GgufHeader& header);

void validate_rope(const RopeConfig& rope, std::int64_t size);

}  // namespace weft::models
