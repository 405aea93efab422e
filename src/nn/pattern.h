#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::nn {

/// Whether `pattern` matches a run of the whole parts of a dotted `name`. `*` stands for any text.
[[nodiscard]] bool matches(std::string_view pattern, std::string_view name);
[[nodiscard]] bool matches_any(const std::vector<std::string>& patterns, std::string_view name);

/// Tells the random values of one parameter, or layer, from another's.
[[nodiscard]] std::uint32_t name_hash(std::string_view name);

/// What follows the last dot of `name`, or all of it.
[[nodiscard]] inline std::string_view last_part(std::string_view name) {
  return name.substr(name.rfind('.') + 1);
}

}  // namespace weft::nn
