#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "base/arithmetic.h"

namespace weft::data {

/// Where a shuffle of `count` items takes `index`, with no table. A Feistel network permutes the
/// numbers of an even count of bits, whatever its round function. Repeating it until the result is
/// below `count` permutes just those numbers, in fewer than four tries on average.
[[nodiscard]] inline std::uint64_t shuffled(std::uint64_t index, std::uint64_t count,
                                            std::uint32_t key) {
  constexpr std::uint32_t kRounds = 6;
  const int half = ceil_div(static_cast<int>(std::bit_width(count - 1)), 2);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    std::uint64_t left = index >> half;
    std::uint64_t right = index & mask;
    for (std::uint32_t round = 0; round < kRounds; ++round) {
      left ^= hash(hash(key, round), static_cast<std::uint32_t>(right)) & mask;
      std::swap(left, right);
    }
    index = (left << half) | right;
  } while (index >= count);
  return index;
}

}  // namespace weft::data
