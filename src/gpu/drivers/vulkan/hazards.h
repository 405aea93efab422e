#pragma once

#include <span>
#include <unordered_map>

#include "gpu/drivers/driver.h"

namespace weft::gpu::vulkan {

struct Access {
  BufferRange range;
  bool writes = false;
};

/// Finds the barriers that a sequence of commands needs. Commands between two barriers may overlap
/// in time, so no byte that one of them writes may be touched by another.
class Hazards {
 public:
  /// Takes the next command, and says whether a barrier must come before it.
  [[nodiscard]] bool needs_barrier(std::span<const Access> command);

 private:
  [[nodiscard]] bool conflicts(const Access& access) const;

  std::unordered_multimap<const Buffer*, Access> since_barrier_;
};

}  // namespace weft::gpu::vulkan
