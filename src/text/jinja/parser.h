#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace weft::jinja {

/// After an error, `line` says where it is.
[[nodiscard]] Body parse(std::string_view source, int& line);

}  // namespace weft::jinja
