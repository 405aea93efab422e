#pragma once

// PEFT's adapter_config.json, in both directions.

#include <weft/language_model.h>

#include <string>
#include <string_view>

#include "formats/json.h"
#include "models/adapter_names.h"

namespace weft::models {

/// By this key, a user puts an adapter on a relative of its base on purpose.
inline constexpr std::string_view kAnyBaseKey = "weft_any_base";
inline constexpr std::string_view kTokensKey = "trainable_token_indices";
inline constexpr std::string_view kExpertsKey = "target_parameters";
inline constexpr std::string_view kRanksKey = "rank_pattern";
inline constexpr std::string_view kAlphasKey = "alpha_pattern";

/// Refuses by name each setting that Weft cannot honour. `source` is for errors.
[[nodiscard]] nn::LoraConfig read_adapter_config(const Json& json, const TensorFile& weights,
                                                 const StoredNames& names,
                                                 const std::string& source);

/// That of the adapter among `parameters`.
[[nodiscard]] Json adapter_config_json(const nn::Parameters& parameters, const ModelConfig& base);

}  // namespace weft::models
