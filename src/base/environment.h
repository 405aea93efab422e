#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace weft {

/// The value of the first of these environment variables that has one, or else nothing.
[[nodiscard]] inline std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value && *value != '\0') return value;
  }
  return "";
}

}  // namespace weft
