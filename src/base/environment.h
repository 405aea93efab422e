#pragma once

#include <initializer_list>
#include <string>

#include "base/platform/system.h"

namespace weft {

/// The value of the first of these environment variables that has one, or else nothing.
[[nodiscard]] inline std::string first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = platform::variable(name); !value.empty()) return value;
  }
  return "";
}

/// The same for a path. A leading "~" is the user's home, since not every setter expands it.
[[nodiscard]] inline std::string path_variable(std::initializer_list<const char*> names) {
  std::string path = first_variable(names);
  if (path == "~" || path.starts_with("~/") || path.starts_with("~\\"))
    path.replace(0, 1, platform::home_folder());
  return path;
}

}  // namespace weft
