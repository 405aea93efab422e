#pragma once

#include <vector>

#include "gpu/drivers/native.h"

namespace weft::gpu::browser {

/// The one GPU that the browser offers, or none.
[[nodiscard]] std::vector<Adapter> adapters();

}  // namespace weft::gpu::browser
