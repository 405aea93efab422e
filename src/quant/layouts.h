#pragma once

#include <array>

#include "quant/field.h"
#include "quant/types.h"

// The one description of each block type. All conversions are generated from it.

namespace weft::quant {

/// Where a GGUF file keeps the parts of a block. Codes of eight bits are signed there.
struct Layout {
  TypeInfo info;
  int factors_at = 0;  ///< The block's scale, and after it any offset.
  std::array<Field, 2> codes{};
  std::array<Field, 3> scales{};
  std::array<Field, 3> offsets{};
  int scale_bias = 0;             ///< What a stored group scale exceeds the true one by.
  bool shares_scales = false;     ///< One stored scale serves both halves of a unit.
  bool subtracts_offset = false;  ///< The stored block offset has the other sign.
  int sums_at = 0;                ///< If not 0: the i16 sum of the levels of each half of a unit.
};

namespace layouts {

using Groups = Format::Groups;
using Blocks = Format::Blocks;

/// A type with one unit to a block.
constexpr TypeInfo small(BlockType type, std::string_view name, int bytes, Format format) {
  return {type, name, kUnit, bytes, format};
}

/// A type with eight.
constexpr TypeInfo large(BlockType type, std::string_view name, int bytes, Format format) {
  format.block_units = 8;
  return {type, name, 8 * kUnit, bytes, format};
}

/// Such a type has no fields. Its entries decode to signed bytes.
constexpr Layout with_codebook(BlockType type, std::string_view name, Codebook codebook) {
  return {large(type, name, block_bytes_of(codebook),
                {.low_bits = 8,
                 .zero = 128,
                 .groups = Groups::TwoScales,
                 .blocks = Blocks::Float,
                 .codebook = codebook})};
}

/// Q4_K and Q5_K keep eight scales (`which` 0) and eight offsets (1) of six bits in bytes 4 to 15.
/// The first four of each have a byte to themselves, and lend its top two bits to the last four.
constexpr std::array<Field, 3> six_bit_fields(int which) {
  const int at = 4 + (4 * which);
  return {{{.at = at, .bits = 6, .span = 4, .count = 4},
           {.at = 12, .bits = 4, .span = 4, .first_bit = 4 * which, .first = 4, .count = 4},
           {.at = at, .bits = 2, .span = 4, .shift = 4, .first_bit = 6, .first = 4, .count = 4}}};
}

// A field is {at, bits, span, shift}.
inline constexpr std::array kAll{
    Layout{.info = small(BlockType::Q4_0, "q4_0", 18, {.zero = 8}), .codes = {{{2, 4, 16}}}},
    Layout{.info = small(BlockType::Q4_1, "q4_1", 20, {.blocks = Blocks::HalfAndOffset}),
           .codes = {{{4, 4, 16}}}},
    Layout{.info = small(BlockType::Q5_0, "q5_0", 22, {.high_bits = 1, .zero = 16}),
           .codes = {{{6, 4, 16}, {2, 1, 1, 4}}}},
    Layout{.info = small(BlockType::Q5_1, "q5_1", 24,
                         {.high_bits = 1, .blocks = Blocks::HalfAndOffset}),
           .codes = {{{8, 4, 16}, {4, 1, 1, 4}}}},
    Layout{.info = small(BlockType::Q8_0, "q8_0", 34, {.low_bits = 8, .zero = 128}),
           .codes = {{{2, 8, 32}}}},
    Layout{
        .info = large(BlockType::Q2_K, "q2_k", 84,
                      {.low_bits = 2, .groups = Groups::Nibbles, .blocks = Blocks::HalfAndOffset}),
        .factors_at = 80,
        .codes = {{{16, 2, 32}}},
        .scales = {{{0, 4, 16}}},
        .offsets = {{{.at = 0, .bits = 4, .span = 16, .first_bit = 4}}},
        .subtracts_offset = true},
    Layout{.info = large(BlockType::Q3_K, "q3_k", 110,
                         {.low_bits = 2, .high_bits = 1, .zero = 4, .groups = Groups::TwoScales}),
           .factors_at = 108,
           .codes = {{{32, 2, 32}, {0, 1, 32, 2}}},
           .scales = {{{96, 4, 8}, {104, 2, 4, 4}}},
           .scale_bias = 32},
    Layout{.info = large(BlockType::Q4_K, "q4_k", 144,
                         {.groups = Groups::ScaleAndOffset, .blocks = Blocks::HalfAndOffset}),
           .codes = {{{16, 4, 32}}},
           .scales = six_bit_fields(0),
           .offsets = six_bit_fields(1),
           .subtracts_offset = true},
    Layout{.info = large(
               BlockType::Q5_K, "q5_k", 176,
               {.high_bits = 1, .groups = Groups::ScaleAndOffset, .blocks = Blocks::HalfAndOffset}),
           .codes = {{{48, 4, 32}, {16, 1, 32, 4}}},
           .scales = six_bit_fields(0),
           .offsets = six_bit_fields(1),
           .subtracts_offset = true},
    Layout{.info = large(BlockType::Q6_K, "q6_k", 210,
                         {.high_bits = 2, .zero = 32, .groups = Groups::TwoScales}),
           .factors_at = 208,
           .codes = {{{0, 4, 64}, {128, 2, 32, 4}}},
           .scales = {{{192, 8, 16}}}},
    Layout{.info = large(BlockType::Q8_K, "q8_k", 292,
                         {.low_bits = 8, .zero = 128, .blocks = Blocks::Float}),
           .codes = {{{4, 8, 32}}},
           .sums_at = 260},
    Layout{.info = small(BlockType::IQ4_NL, "iq4_nl", 18, {.spacing = Spacing::Iq4}),
           .codes = {{{2, 4, 16}}}},
    Layout{.info = large(BlockType::IQ4_XS, "iq4_xs", 136,
                         {.spacing = Spacing::Iq4, .groups = Groups::TwoScales}),
           .codes = {{{8, 4, 16}}},
           .scales = {{{4, 4, 1}, {2, 2, 1, 4}}},
           .scale_bias = 32,
           .shares_scales = true},
    Layout{.info = small(BlockType::MXFP4, "mxfp4", 17,
                         {.spacing = Spacing::E2m1, .blocks = Blocks::Exponent}),
           .codes = {{{1, 4, 16}}}},
    with_codebook(BlockType::IQ1_S, "iq1_s", Codebook::Iq1S),
    with_codebook(BlockType::IQ1_M, "iq1_m", Codebook::Iq1M),
    with_codebook(BlockType::IQ2_XXS, "iq2_xxs", Codebook::Iq2Xxs),
    with_codebook(BlockType::IQ2_XS, "iq2_xs", Codebook::Iq2Xs),
    with_codebook(BlockType::IQ2_S, "iq2_s", Codebook::Iq2S),
    with_codebook(BlockType::IQ3_XXS, "iq3_xxs", Codebook::Iq3Xxs),
    with_codebook(BlockType::IQ3_S, "iq3_s", Codebook::Iq3S),
};

}  // namespace layouts
}  // namespace weft::quant
