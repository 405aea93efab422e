#pragma once

#include <array>
#include <cstdint>

// How quantised weights lie on a device.
//
// GGUF's block types differ in where their bits are, and few of them are aligned. Loading
// rearranges them, without changing a value, into one family of layouts that `Format` describes.
// Kernels know only that family.
//
// A row is cut into units of 32 weights, and its 32-bit words are four planes, one after another:
//
//   low     `low_bits` words per unit, with the low bits of each weight's code
//   high    `high_bits` words per unit, with the bits above those
//   groups  16 bits per unit, unless `Groups::None`
//   blocks  the scale of each block of units
//
// Each plane starts on a word, and the row is padded with zeros to a multiple of four words. In a
// plane of b bits, weight 4j + i of a unit lies in word j / (8 / b), in byte i, from bit
// (j mod (8 / b)) · b: one shift and one mask give four neighbours, a byte each. Then
//
//   weight = (block scale · group scale) · level + block offset · group offset
//
// where the level is code - `zero`, or an entry of a table for a non-linear format. The types with
// a `Codebook` are the exception: their rows are the blocks of the file, padded in the same way.

namespace weft::quant {

inline constexpr int kUnit = 32;

/// How a code becomes a level.
enum class Spacing : std::uint8_t {
  Linear,
  Iq4,   ///< Closer together near zero, where most weights are.
  E2m1,  ///< Twice the value of a float with a sign, two bits of exponent and one of mantissa.
};

/// The level of each code of a non-linear format.
[[nodiscard]] constexpr std::array<std::int8_t, 16> levels_table(Spacing spacing) {
  if (spacing == Spacing::E2m1) return {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
}

/// See codebook.h.
enum class Codebook : std::uint8_t { None, Iq1S, Iq1M, Iq2Xxs, Iq2Xs, Iq2S, Iq3Xxs, Iq3S };

/// The size of a block of 256 weights.
[[nodiscard]] constexpr int block_bytes_of(Codebook codebook) {
  constexpr std::array kBytes{0, 50, 56, 66, 74, 82, 98, 110};
  return kBytes[static_cast<int>(codebook)];
}

struct Format {
  /// What a unit's 16 bits in the groups plane are, from the lowest.
  enum class Groups : std::uint8_t {
    None,            ///< The group scale and the group offset are 1.
    ScaleAndOffset,  ///< An unsigned byte each.
    TwoScales,       ///< A signed byte for each half of the unit.
    Nibbles,         ///< An unsigned scale and offset of four bits each, for each half.
  };
  enum class Blocks : std::uint8_t {
    Half,           ///< An f16 scale, and no offset.
    HalfAndOffset,  ///< An f16 scale, then an f16 offset.
    Float,          ///< An f32 scale, and no offset.
    Exponent,       ///< A byte e for the scale 2^(e - 128), and no offset.
  };

  int low_bits = 4;   ///< 2, 4 or 8.
  int high_bits = 0;  ///< 0, 1 or 2.
  int zero = 0;
  Spacing spacing = Spacing::Linear;
  Groups groups = Groups::None;
  Blocks blocks = Blocks::Half;
  int block_units = 1;  ///< 1 or 8.
  /// If there is one, the other members describe a block once its entries are looked up.
  Codebook codebook = Codebook::None;

  bool operator==(const Format&) const = default;
};

/// A group is the weights that share a scale and an offset: a unit, or half of one.
[[nodiscard]] constexpr int groups_per_unit(const Format& format) {
  using Groups = Format::Groups;
  return format.groups == Groups::TwoScales || format.groups == Groups::Nibbles ? 2 : 1;
}

[[nodiscard]] constexpr bool has_offsets(const Format& format) {
  return format.blocks == Format::Blocks::HalfAndOffset;
}

/// The size of a block's entry in the blocks plane.
[[nodiscard]] constexpr int factor_bytes(const Format& format) {
  if (format.blocks == Format::Blocks::Exponent) return 1;
  return format.blocks == Format::Blocks::Half ? 2 : 4;
}

/// Where the planes of a row start, and where the row ends, in words. The low plane starts at 0.
struct Planes {
  std::int64_t high, groups, blocks, end;
};

[[nodiscard]] constexpr Planes planes_of(const Format& format, std::int64_t width) {
  const std::int64_t units = width / kUnit;
  const std::int64_t blocks = units / format.block_units;
  if (format.codebook != Codebook::None) {
    return {0, 0, 0, ((blocks * block_bytes_of(format.codebook)) + 15) / 16 * 4};
  }
  const std::int64_t high = units * format.low_bits;
  const std::int64_t groups = high + (units * format.high_bits);
  const std::int64_t scales =
      groups + (format.groups == Format::Groups::None ? 0 : (units + 1) / 2);
  const std::int64_t end = scales + (((blocks * factor_bytes(format)) + 3) / 4);
  return {high, groups, scales, (end + 3) / 4 * 4};
}

}  // namespace weft::quant
