#pragma once

// What PEFT's files call an adapter's parameters, and which layers of a model can have them.

#include <weft/language_model.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"
#include "formats/safetensors.h"

namespace weft::models {

inline constexpr std::string_view kHeadWeight = "lm_head.weight";

/// The name in a file of each of its parameters, by Weft's name for that.
using StoredNames = std::map<std::string, std::string, std::less<>>;

[[nodiscard]] StoredNames stored_names_of(const TensorFile& weights, const Json& config);
/// The name to save one of the adapter's `parameters` under.
[[nodiscard]] std::string stored_name_of(std::string_view name, const nn::Parameters& parameters);

/// The layer whose A or B has this name, or nothing.
[[nodiscard]] std::string_view layer_of(std::string_view name);
/// Whether the name lies within a block of any family.
[[nodiscard]] bool is_in_block(std::string_view name);
/// The layer of a parameter that an adapter could change, or nothing.
[[nodiscard]] std::string adaptable_layer(const nn::ParameterSpec& spec);
[[nodiscard]] bool is_embedding(std::string_view name);
/// Whether it is the token embedding or the head.
[[nodiscard]] bool is_token_table(std::string_view name);
/// Whether the matrix is defined as [in, out]. An embedding is, with a one-hot token as its input.
[[nodiscard]] bool has_row_per_input(const nn::ParameterSpec& spec, const ModelConfig& base);
/// Whether the parameter lies within one of `modules`, which are whole parts of names.
[[nodiscard]] bool names_module(const std::vector<std::string>& modules,
                                std::string_view parameter);

/// The model's parameters, and its head even if that is tied, since an adapter may change it alone.
[[nodiscard]] std::vector<nn::ParameterSpec> adaptable_specs(const ModelConfig& base);

}  // namespace weft::models
