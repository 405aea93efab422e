#pragma once

#include <string>

#include "base/environment.h"

namespace weft {

/// `chosen`, or if that is empty, Weft's folder in the user's cache. Empty if the user has none.
[[nodiscard]] inline std::string cache_folder(const std::string& chosen) {
  if (!chosen.empty()) return chosen;
  const std::string cache = path_variable({"XDG_CACHE_HOME"});
  if (!cache.empty()) return cache + "/weft";
  const std::string home = platform::home_folder();
  return home.empty() ? home : home + "/.cache/weft";
}

}  // namespace weft
