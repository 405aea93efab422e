#pragma once

#include <string_view>

#include "formats/json.h"

namespace weft::test {

/// What the script of this name, without ".py", wrote into the JSON file beside it.
[[nodiscard]] const Json& answers(std::string_view script);

}  // namespace weft::test
