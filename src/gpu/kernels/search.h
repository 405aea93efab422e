#pragma once

#include <bit>

#include "gpu/kernels/lowering.h"

namespace weft::gpu {

/// How many places below `count` pass `test`, where those that do come first. It bisects without a
/// branch, so `test` also gets places from `count` on, and its answer to those is ignored.
template <class Test>
[[nodiscard]] U32 partition_point(std::int64_t count, const Test& test) {
  U32 passed = 0;
  for (auto step = std::bit_floor<std::uint64_t>(count); step > 0; step /= 2) {
    const U32 probe = passed + step;
    passed = select(probe <= count && test(probe - 1), probe, passed).named("passed");
  }
  return passed;
}

}  // namespace weft::gpu
