#pragma once

#include <string>
#include <vector>

#include "support/devices.h"

namespace weft::test {

/// The test devices whose names `api::open_device` takes too: one for each driver.
inline std::vector<std::string> driver_devices() {
  std::vector<std::string> names = gpu_devices();
  std::erase_if(names,
                [](const std::string& name) { return name != "webgpu" && name != "vulkan"; });
  return names;
}

}  // namespace weft::test
