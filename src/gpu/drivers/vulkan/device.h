#pragma once

#include <memory>

#include "gpu/drivers/native.h"
#include "gpu/drivers/vulkan/physical_device.h"

namespace weft::gpu::vulkan {

[[nodiscard]] std::unique_ptr<NativeDevice> open_device(const PhysicalDevice& physical,
                                                        const DriverOptions& options);

}  // namespace weft::gpu::vulkan
