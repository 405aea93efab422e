#pragma once

#include <memory>

#include "gpu/drivers/native.h"

namespace weft::gpu::browser {

/// Opens the adapter that `adapters` has just found.
[[nodiscard]] std::unique_ptr<NativeDevice> open_device(const DriverOptions& options);

}  // namespace weft::gpu::browser
