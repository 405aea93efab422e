#pragma once

#include <cstdint>
#include <vector>

#include "compiler/view.h"
#include "gpu/capabilities.h"

// Three things that the standards leave open and no API tells: whether consecutive threads make up
// a subgroup, how a float is rounded as it is packed into a half, and whether a subnormal half
// survives unpacking.

namespace weft::gpu {

namespace shader {
class Kernel;
}

inline constexpr std::int64_t kProbeRows = 3;
inline constexpr std::int64_t kProbeThreads = 256;

/// Tries each, and writes to f32 `found` [kProbeRows, kProbeThreads] a 1 for each thread that got
/// what kernels expect.
void probe_arithmetic(shader::Kernel& k, const compiler::View& found);

/// `device` without what the probe found wanting.
[[nodiscard]] Capabilities confirmed(Capabilities device, const std::vector<float>& found);

}  // namespace weft::gpu
