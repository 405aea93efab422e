#pragma once

#include <cstdint>
#include <initializer_list>

#include "base/arithmetic.h"

namespace weft::data {

/// Each use of randomness in a run draws from its own stream, so none disturbs another.
enum class Purpose : std::uint8_t { Dropout, Order, Offset, Sample, Packing };

/// A key that is a pure function of its arguments. A run keeps no random state to save.
[[nodiscard]] constexpr std::uint32_t key_of(std::uint64_t seed, Purpose purpose,
                                             std::uint64_t counter) {
  std::uint32_t key = hash(0U, static_cast<std::uint32_t>(purpose));
  for (const std::uint64_t word : {seed, seed >> 32U, counter, counter >> 32U}) {
    key = hash(key, static_cast<std::uint32_t>(word));
  }
  return key;
}

}  // namespace weft::data
