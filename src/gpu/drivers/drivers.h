#pragma once

#include <weft/device.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/drivers/driver.h"

namespace weft::gpu {

struct DriverOptions {
  /// Asks for WebGPU's default limits and no optional feature, so that the API enforces them.
  bool baseline = false;
  std::string cache_folder;  ///< For compiled pipelines; empty keeps none.
  /// Looks out for work that does not run, even where the API is not known to skip any.
  bool always_tallies = false;
  bool keeps_statistics = false;  ///< For `Pipeline::statistics`, which only `vulkan` has.
};

/// The GPUs that the drivers in this build can open. A machine without any has an empty list.
[[nodiscard]] std::vector<DeviceInfo> list_gpus();

/// Opens "auto", "DRIVER" or "DRIVER:N" by the rules of `Device::open`. For "auto" it returns null
/// where there is no real GPU; any other name that cannot be opened throws.
[[nodiscard]] std::unique_ptr<Driver> open_driver(std::string_view name,
                                                  const DriverOptions& options);

/// The `DeviceInfo::id` of a guest is this, and then the address of its host's device.
inline constexpr std::string_view kGuestPrefix = "guest:";
[[nodiscard]] std::string guest_id(const WGPUDeviceImpl* device);
/// A `webgpu` driver on the device of another program.
[[nodiscard]] std::unique_ptr<Driver> open_guest_driver(WGPUAdapterImpl* adapter,
                                                        WGPUDeviceImpl* device);

}  // namespace weft::gpu
