#pragma once

#include <weft/language_model.h>

#include <string>
#include <string_view>
#include <vector>

namespace weft::models {

/// The ways to hold weights, as `--type` names them.
[[nodiscard]] std::vector<std::string> weight_type_names();
/// What one of those means. Throws for any other name.
[[nodiscard]] ModelOptions weights_of_type(std::string_view name);

}  // namespace weft::models
