#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace weft::grammar {

/// A pattern for the usual strings of one of JSON Schema's formats, if Weft knows that format.
[[nodiscard]] std::optional<std::string> pattern_of_format(std::string_view name);

}  // namespace weft::grammar
