#pragma once

#include <memory>
#include <vector>

#include "gpu/drivers/native.h"
#include "gpu/drivers/webgpu/api.h"

namespace weft::gpu::webgpu {

/// Null `limits` ask for WebGPU's defaults.
[[nodiscard]] std::unique_ptr<NativeDevice> open_device(
    WGPUAdapter adapter, const std::vector<WGPUFeatureName>& features, const WGPULimits* limits);
/// As a guest on the device of another program.
[[nodiscard]] std::unique_ptr<NativeDevice> join_device(WGPUDevice host);

}  // namespace weft::gpu::webgpu
