#pragma once

#include <cstdint>
#include <vector>

#include "gpu/drivers/driver.h"

namespace weft::gpu::vulkan {

/// The SPIR-V of a shader, for Vulkan 1.`minor_version`. Many threads may call it at once.
[[nodiscard]] std::vector<std::uint32_t> compile_glsl(const Shader& shader,
                                                      std::uint32_t minor_version);

/// The first shader of a process takes far longer than the others, since glslang then parses all
/// built-in functions. This starts that in the background, once.
void prepare_glsl(std::uint32_t minor_version);

}  // namespace weft::gpu::vulkan
