#pragma once

#include <cstdint>
#include <string_view>

namespace weft {

/// A way to quantise weights in blocks, with the name and the number that it has in GGUF. A block
/// holds 256 weights in the `_K` types and `IQ4_XS`, and 32 in the others.
enum class BlockType : std::uint8_t {
  // NOLINTBEGIN(readability-identifier-naming)
  Q4_0 = 2,
  Q4_1 = 3,
  Q5_0 = 6,
  Q5_1 = 7,
  Q8_0 = 8,
  Q2_K = 10,
  Q3_K = 11,
  Q4_K = 12,
  Q5_K = 13,
  Q6_K = 14,
  Q8_K = 15,
  IQ4_NL = 20,
  IQ4_XS = 23,
  // NOLINTEND(readability-identifier-naming)
};

/// "q4_k", "iq4_nl" and so on.
[[nodiscard]] std::string_view to_string(BlockType type);

}  // namespace weft
