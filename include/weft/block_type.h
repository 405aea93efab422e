#pragma once

#include <weft/detail/export.h>

#include <cstdint>
#include <string_view>

namespace weft {

/// A way to quantise weights in blocks, with the name and the number that it has in GGUF. A block
/// holds 256 weights in the `_K` types and all `IQ` types but `IQ4_NL`, and 32 in the others.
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
  IQ2_XXS = 16,
  IQ2_XS = 17,
  IQ3_XXS = 18,
  IQ1_S = 19,
  IQ4_NL = 20,
  IQ3_S = 21,
  IQ2_S = 22,
  IQ4_XS = 23,
  IQ1_M = 29,
  MXFP4 = 39,
  // NOLINTEND(readability-identifier-naming)
};

/// "q4_k", "iq4_nl" and so on.
[[nodiscard]] WEFT_API std::string_view to_string(BlockType type);

}  // namespace weft
