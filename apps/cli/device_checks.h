#pragma once

#include <weft/tensor.h>

#include <functional>
#include <string>
#include <vector>

#include "gpu/kernels/method.h"

// The work with which `weft devices --check` compares a GPU with the CPU.

namespace weft::cli {

struct DeviceCheck {
  std::string name;
  /// The largest error that passes, as a share of the largest result.
  double tolerance;
  /// Computes from inputs that are the same on every device.
  std::function<Tensors(const Device&)> work;
};

/// Those for the kernels that multiply by one method. Floats stand for all other kernels too.
[[nodiscard]] std::vector<DeviceCheck> checks_of(gpu::Method method);

/// Uniform from -1 to 1.
[[nodiscard]] Tensor sample_values(const Shape& shape, std::uint32_t seed, const Device& device);

}  // namespace weft::cli
