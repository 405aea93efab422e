#include "gpu/drivers/vulkan/hazards.h"

#include <algorithm>

namespace weft::gpu::vulkan {

bool Hazards::conflicts(const Access& access) const {
  const auto [first, last] = since_barrier_.equal_range(access.range.buffer);
  return std::any_of(first, last, [&](const auto& entry) {
    const Access& earlier = entry.second;
    return (access.writes || earlier.writes) &&
           access.range.offset < earlier.range.offset + earlier.range.bytes &&
           earlier.range.offset < access.range.offset + access.range.bytes;
  });
}

bool Hazards::needs_barrier(std::span<const Access> command) {
  const bool needed =
      std::ranges::any_of(command, [&](const Access& access) { return conflicts(access); });
  if (needed) since_barrier_.clear();
  for (const Access& access : command) since_barrier_.emplace(access.range.buffer, access);
  return needed;
}

}  // namespace weft::gpu::vulkan
