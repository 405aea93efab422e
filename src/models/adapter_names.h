#pragma once

// What PEFT's files call an adapter's parameters, and which layers of a model can have them.

#include <weft/language_model.h>

#include <map>
#include <string>
#include <string_view>

#include "formats/json.h"
#include "formats/safetensors.h"

namespace weft::models {

/// The name in a file of each of its parameters, by Weft's name for that.
using StoredNames = std::map<std::string, std::string, std::less<>>;

[[nodiscard]] StoredNames stored_names_of(const Safetensors& weights, const Json& config);
/// The name to save one of the adapter's `parameters` under.
[[nodiscard]] std::string stored_name_of(std::string_view name, const nn::Parameters& parameters);

/// The layer whose A or B has this name, or nothing.
[[nodiscard]] std::string_view layer_of(std::string_view name);
/// Whether the name lies within a block of any family.
[[nodiscard]] bool is_in_block(std::string_view name);
/// The layer of a parameter that an adapter could change, or nothing.
[[nodiscard]] std::string adaptable_layer(const nn::ParameterSpec& spec);
/// Whether it is the token embedding or the head.
[[nodiscard]] bool is_token_table(std::string_view name);

}  // namespace weft::models
