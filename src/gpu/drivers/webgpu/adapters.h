#pragma once

#include <vector>

#include "gpu/drivers/native.h"

namespace weft::gpu::webgpu {

/// Empty on a machine without a GPU that this API reaches.
[[nodiscard]] std::vector<Adapter> adapters();

}  // namespace weft::gpu::webgpu
