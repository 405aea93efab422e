#pragma once

#include <ctime>

#include "text/jinja/syntax.h"

namespace weft::jinja {

/// Runs a template. `raise_exception` throws `InvalidArgument` with the template's own words. After
/// an error, `line` says where it is.
[[nodiscard]] Text evaluate(const Body& body, Variables variables, std::time_t now, int& line);

}  // namespace weft::jinja
