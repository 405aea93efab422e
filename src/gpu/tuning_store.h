#pragma once

#include <functional>
#include <string>

namespace weft::gpu {

/// Where the tuner's choices stay between processes, as one text for each GPU. A store that fails
/// costs time, and is no error. By default it keeps nothing.
struct TuningStore {
  std::function<std::string(const std::string& name)> load = [](const std::string&) { return ""; };
  std::function<void(const std::string& name, const std::string& text)> save =
      [](const std::string&, const std::string&) {};

  /// Files under `cache_folder`, unless that is empty.
  [[nodiscard]] static TuningStore in_folder(const std::string& cache_folder);
};

}  // namespace weft::gpu
