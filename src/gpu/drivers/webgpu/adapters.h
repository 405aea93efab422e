#pragma once

#include <vector>

#include "gpu/drivers/native.h"

namespace weft::gpu::webgpu {

/// Empty on a machine without a GPU that this API reaches.
[[nodiscard]] std::vector<Adapter> adapters();

/// An adapter that offers what `device` was made with, and opens as a guest on it.
[[nodiscard]] Adapter guest_adapter(WGPUAdapterImpl* adapter, WGPUDeviceImpl* device);

}  // namespace weft::gpu::webgpu
