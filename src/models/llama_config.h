#pragma once

// The part of `config.json` that is the Llama family's own.

#include <weft/language_model.h>

#include "formats/json.h"

namespace weft::models {

/// All but the special tokens. `source` names the file in errors.
[[nodiscard]] ModelConfig llama_from_json(const Json& json, const std::string& source);
[[nodiscard]] Json llama_to_json(const ModelConfig& config);

}  // namespace weft::models
