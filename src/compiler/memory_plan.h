#pragma once

#include <cstdint>
#include <vector>

namespace weft::compiler {

/// A temporary's size, and the first and the last kernel that use it.
struct Lifetime {
  std::uint64_t bytes = 0;
  int first = 0;
  int last = 0;
};

/// Whole buffers, shared by temporaries that are never alive together. WebGPU forbids an arena: a
/// dispatch may not bind one buffer both to read and to write.
struct MemoryPlan {
  std::vector<std::uint64_t> buffer_bytes;  ///< The largest first.
  std::vector<int> buffer_of;               ///< For each temporary.
};

[[nodiscard]] MemoryPlan plan_memory(const std::vector<Lifetime>& temporaries);

}  // namespace weft::compiler
