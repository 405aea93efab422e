#pragma once

#include <weft/device.h>

#include <functional>
#include <string>

namespace weft::api {

/// Whether a GPU multiplies matrices faster than the CPU. Both are opened and timed once. The rates
/// are kept in the cache folder, so that `auto` takes the same device from one run to the next.
[[nodiscard]] bool is_faster_than_cpu(const std::string& both_names,
                                      const std::function<Device()>& open_gpu,
                                      const std::function<Device()>& open_cpu,
                                      const std::string& cache_folder);

}  // namespace weft::api
