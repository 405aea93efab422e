#pragma once

#include <algorithm>
#include <bit>

#include "gpu/kernels/lowering.h"

// The common ways to deal work to threads.

namespace weft::gpu {

/// Four lanes where rows of this width allow it.
[[nodiscard]] inline int lanes_for(std::int64_t width) { return width % 4 == 0 ? 4 : 1; }

/// The smallest power of two that is at least `wanted`, within `most`.
[[nodiscard]] inline int power_of_two(std::int64_t wanted, int most) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(wanted, 1, most)));
}

/// The largest workgroup worth asking for. Its threads must share one unit's registers.
[[nodiscard]] inline int most_threads(const Capabilities& device) {
  const int most = device.registers < kAmpleRegisters ? 512 : 1024;
  return static_cast<int>(std::bit_floor<unsigned>(std::min(device.threads, most)));
}

/// What a team works on. Teams beyond the last item repeat it, so that they still reach barriers.
struct TeamItem {
  U32 index;
  Bool live;
};

/// Launches one team for each item.
[[nodiscard]] TeamItem launch_teams(Kernel& k, Rows items, Team team, int threads);

/// Launches a thread for each `lanes` of `count` elements, which are the kernel's rows.
[[nodiscard]] TeamItem launch_elements(Kernel& k, std::int64_t count, int lanes);

/// Deals the indices below `count` to a team, `lanes` at a time. The loop is unrolled so that
/// several loads are in flight; `body` may therefore get indices from `count` on.
void spread(Team team, std::int64_t count, int lanes, const std::function<void(U32)>& body);

}  // namespace weft::gpu
