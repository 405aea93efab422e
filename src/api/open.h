#pragma once

#include <weft/device.h>

#include <functional>
#include <memory>
#include <string_view>

#include "gpu/capabilities.h"

namespace weft::gpu {
struct BackendOptions;
class Driver;
}  // namespace weft::gpu

namespace weft::runtime {
class Backend;
}

namespace weft::api {

/// `DeviceOptions`, and the switches with which tests make a device poorer or stricter.
struct OpenOptions {
  DeviceOptions device{};
  /// Asks a GPU for WebGPU's default limits and no optional feature.
  bool baseline = false;
  /// Changes what a GPU's kernels may use, such as by shrinking a limit.
  std::function<void(gpu::Capabilities&)> edit_capabilities{};
  /// Changes the other options of a GPU's backend.
  std::function<void(gpu::BackendOptions&)> edit_backend{};
  /// Replaces every op that has a composite by it, even where the backend has a kernel.
  bool composites_only = false;
  /// Fills every planned temporary with NaN before each run.
  bool poison = false;
};

/// `Device::open` with more options.
[[nodiscard]] Device open_device(std::string_view name, const OpenOptions& options = {});

/// A device that computes on a GPU that is open already.
[[nodiscard]] Device make_device(std::unique_ptr<gpu::Driver> driver, const OpenOptions& options);
/// A device that computes with `backend`.
[[nodiscard]] Device make_device(std::unique_ptr<runtime::Backend> backend,
                                 const OpenOptions& options = {});

}  // namespace weft::api
