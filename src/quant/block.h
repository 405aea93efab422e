#pragma once

#include <array>
#include <cstdint>

#include "quant/format.h"

namespace weft::quant {

/// The numbers of one block of any type, in the terms of its `Format`. Every conversion passes
/// through this form. A type uses only as much of each list as it needs.
struct Block {
  std::array<std::uint8_t, 8 * kUnit> codes{};
  std::array<std::uint8_t, 16> scales{};  ///< Of the groups; signed for `Groups::TwoScales`.
  std::array<std::uint8_t, 16> offsets{};
  std::uint32_t factors = 0;  ///< The block's entry in the blocks plane.
};

/// `Block::factors` for an f16 scale and an f16 offset.
[[nodiscard]] constexpr std::uint32_t join_halves(std::uint16_t scale, std::uint16_t offset) {
  return scale | (std::uint32_t{offset} << 16U);
}

[[nodiscard]] constexpr int block_size(const Format& format) { return format.block_units * kUnit; }

/// The number of weights that share a group scale.
[[nodiscard]] constexpr int group_size(const Format& format) {
  if (format.groups == Format::Groups::None) return block_size(format);
  return format.groups == Format::Groups::ScaleAndOffset ? kUnit : kUnit / 2;
}

[[nodiscard]] constexpr int group_count(const Format& format) {
  return block_size(format) / group_size(format);
}

void decode_block(const Format& format, const Block& block, float* weights);

/// Makes blocks of random weights with a mean of about 0.
class RandomBlocks {
 public:
  RandomBlocks(const Format& format, float deviation);
  /// The same key gives the same block.
  void fill(std::uint32_t key, Block& block) const;

 private:
  Format format_;
  std::array<std::uint32_t, 2> factors_{};  ///< A block has either.
  double share_of_second_ = 0.5;
};

}  // namespace weft::quant
