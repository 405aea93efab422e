#include "quant/block.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "base/half.h"
#include "quant/field.h"
#include "quant/grid.h"

namespace weft::quant {
namespace {

using Groups = Format::Groups;
using Blocks = Format::Blocks;

/// Random group scales are this to twice this less 1, which every type can hold.
constexpr int kLeastRandomScale = 8;

int code_count(const Format& format) { return 1 << (format.low_bits + format.high_bits); }

int level_of(const Format& format, int code) {
  return format.spacing == Spacing::Linear ? code - format.zero
                                           : levels_table(format.spacing)[code];
}

Grid block_grid(const Format& format, std::uint32_t factors) {
  if (format.blocks == Blocks::Float) return {std::bit_cast<float>(factors), 0};
  if (format.blocks == Blocks::Exponent)
    return {std::ldexp(1.0F, static_cast<int>(factors) - 128), 0};
  return {f16_to_f32(factors & 0xFFFFU),
          format.blocks == Blocks::HalfAndOffset ? f16_to_f32(factors >> 16U) : 0};
}

Grid group_grid(const Format& format, const Block& block, int group) {
  if (format.groups == Groups::None) return {1, 1};
  if (format.groups == Groups::TwoScales) {
    return {static_cast<float>(static_cast<std::int8_t>(block.scales[group])), 0};
  }
  return {static_cast<float>(block.scales[group]), static_cast<float>(block.offsets[group])};
}

/// The mean of (f(i) - centre) to the `power`, for i below `count`.
template <class Function>
double moment(int count, const Function& f, int power, double centre = 0) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += std::pow(f(i) - centre, power);
  return sum / count;
}

}  // namespace

void decode_block(const Format& format, const Block& block, float* weights) {
  const Grid outer = block_grid(format, block.factors);
  const int size = group_size(format);
  for (int group = 0; group < group_count(format); ++group) {
    const Grid inner = group_grid(format, block, group);
    const float scale = outer.scale * inner.scale;
    const float offset = outer.offset * inner.offset;
    for (int i = group * size; i < (group + 1) * size; ++i) {
      weights[i] = (scale * static_cast<float>(level_of(format, block.codes[i]))) + offset;
    }
  }
}

// Where there are offsets they cancel the mean level. Elsewhere the random signs of the blocks do.
RandomBlocks::RandomBlocks(const Format& format, float deviation) : format_(format) {
  const auto level = [&](int code) { return level_of(format, code); };
  const auto group_scale = [&](int i) {
    return format.groups == Groups::None ? 1 : kLeastRandomScale + i;
  };
  const int codes = code_count(format);
  const double centre = format.blocks == Blocks::HalfAndOffset ? moment(codes, level, 1) : 0;
  const double variance =
      moment(codes, level, 2, centre) * moment(kLeastRandomScale, group_scale, 2);
  auto scale = static_cast<float>(deviation / std::sqrt(variance));
  if (format.blocks == Blocks::Exponent) {
    // Only powers of two are to be had, so the blocks mix the two around the scale.
    const int exponent = std::clamp(std::ilogb(scale), -127, 126);
    const double excess = std::ldexp(scale, -exponent);
    factors_ = {static_cast<std::uint32_t>(exponent + 128),
                static_cast<std::uint32_t>(exponent + 129)};
    share_of_second_ = ((excess * excess) - 1) / 3;
    return;
  }
  for (std::uint32_t& factors : factors_) {
    factors = format.blocks == Blocks::Float
                  ? std::bit_cast<std::uint32_t>(scale)
                  : join_halves(f32_to_f16(scale), f32_to_f16(static_cast<float>(-centre * scale)));
    scale = -scale;
  }
}

void RandomBlocks::fill(std::uint32_t key, Block& block) const {
  const std::uint32_t mask = 0x01010101U * (code_count(format_) - 1);
  const auto size = static_cast<std::uint32_t>(block_size(format_));
  for (std::uint32_t i = 0; i < size; i += 4) store(hash(key, i) & mask, &block.codes[i]);

  // The halves of a unit get one scale, since some types can hold no more.
  const std::uint32_t bits = hash(key, size);
  for (int group = 0; group < group_count(format_); ++group) {
    const int unit = group * group_size(format_) / kUnit;
    block.scales[group] = kLeastRandomScale + ((bits >> (3 * unit)) % kLeastRandomScale);
  }
  block.offsets = block.scales;
  block.factors = factors_[bits >= (1 - share_of_second_) * 0x1p32 ? 1 : 0];
}

}  // namespace weft::quant
