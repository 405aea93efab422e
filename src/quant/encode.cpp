#include "quant/encode.h"

#include <algorithm>
#include <cmath>

#include "base/half.h"
#include "quant/grid.h"

// In the K types each group's grid is the best of a few trials around the one that just spans its
// weights. Groups hold their grids as multiples of the block's, which a second search picks.

namespace weft::quant {
namespace {

using Weights = std::span<const float>;

/// The multiples of the block's scale and offset that a group can hold.
constexpr Levels kQ6Multiples{-128, 127};
constexpr Levels kQ4Multiples{0, 63};

/// Eight bits leave out -128, as readers that negate levels expect.
Levels levels_of(const Format& format) {
  const int codes = 1 << (format.low_bits + format.high_bits);
  return {std::max(-format.zero, -127), codes - 1 - format.zero};
}

/// The first value of the largest magnitude.
float peak_of(Weights values) {
  return *std::max_element(values.begin(), values.end(),
                           [](float a, float b) { return std::abs(a) < std::abs(b); });
}

/// A grid through 0. The peak goes near the lowest level, since that side has one level more.
float fit_scale(Weights weights, Levels levels) {
  constexpr int kClippingTrials = 5;
  constexpr float kStep = 0.4F;
  const float peak = peak_of(weights);
  const auto lowest = static_cast<float>(levels.low);
  Trials trials;
  for (int i = 0; i < Trials::kCount; ++i) {
    trials.scales[i] = peak / (lowest + (static_cast<float>(i - kClippingTrials) * kStep));
  }
  return best_grid(weights, levels, trials, Refit::Scale).grid.scale;
}

/// A grid from level 0 up, whose offset is not positive.
Grid fit_scale_and_offset(Weights weights, Levels levels) {
  // How far each end of the grid lies inside the weights' range, in levels.
  constexpr std::array kInsets{-0.25F, 0.0F, 0.25F, 0.5F};
  float low = 0;
  float high = weights[0];
  for (const float weight : weights) {
    low = std::min(low, weight);
    high = std::max(high, weight);
  }
  Trials trials;
  for (int i = 0; i < Trials::kCount; ++i) {
    const float below = kInsets[i % 4];
    trials.scales[i] = (high - low) / (static_cast<float>(levels.high) + below + kInsets[i / 4]);
    trials.offsets[i] = std::min(low + (below * trials.scales[i]), 0.0F);
  }
  return best_grid(weights, levels, trials, Refit::ScaleAndOffset).grid;
}

/// A block's f16 scale or offset, of which each group holds a multiple.
class Factor {
 public:
  /// Rounded away from 0, so that the largest of `values` stays within reach.
  Factor(Weights values, Levels multiples) : multiples_(multiples) {
    const int farthest = multiples.low < 0 ? multiples.low : multiples.high;
    const float exact = peak_of(values) / static_cast<float>(farthest);
    bits_ = f32_to_f16(exact);
    if (std::abs(f16_to_f32(bits_)) < std::abs(exact)) ++bits_;
    value_ = f16_to_f32(bits_);
  }

  [[nodiscard]] std::uint16_t bits() const { return bits_; }
  [[nodiscard]] float times(int multiple) const { return value_ * static_cast<float>(multiple); }

  /// The first of the `count` allowed multiples that are nearest to `target`.
  [[nodiscard]] int first_near(float target, int count) const {
    const int above = value_ == 0 ? 0 : static_cast<int>(std::ceil(target / value_));
    return std::clamp(above - (count / 2), multiples_.low, multiples_.high + 1 - count);
  }

 private:
  Levels multiples_;
  std::uint16_t bits_ = 0;
  float value_ = 0;
};

/// The peak gets the lowest level, and so stays exact. A search finds scales of less squared error,
/// but a model is no better for them.
void encode_one_scale(const Format& format, Weights weights, Block& block) {
  const Levels levels = levels_of(format);
  const std::uint16_t scale = f32_to_f16(peak_of(weights) / static_cast<float>(levels.low));
  block.factors = scale;
  round_to_grid(weights, levels, {f16_to_f32(scale), 0}, format.zero, block.codes.data());
}

void encode_q6_k(const Format& format, Weights weights, Block& block) {
  constexpr int kGroups = 16;
  const int size = group_size(format);
  const Levels levels = levels_of(format);
  std::array<float, kGroups> scales{};
  for (int g = 0; g < kGroups; ++g) scales[g] = fit_scale(weights.subspan(g * size, size), levels);

  const Factor scale(scales, kQ6Multiples);
  block.factors = scale.bits();
  for (int g = 0; g < kGroups; ++g) {
    const Weights group = weights.subspan(g * size, size);
    const int first = scale.first_near(scales[g], Trials::kCount);
    Trials trials;
    for (int i = 0; i < Trials::kCount; ++i) trials.scales[i] = scale.times(first + i);
    const Choice best = best_grid(group, levels, trials, Refit::Nothing);
    block.scales[g] = first + best.trial;
    round_to_grid(group, levels, best.grid, format.zero, &block.codes[g * size]);
  }
}

/// Q4_K and Q5_K, which differ only in their levels.
void encode_with_offsets(const Format& format, Weights weights, Block& block) {
  constexpr int kGroups = 8;
  constexpr int kSide = 4;
  static_assert(kSide * kSide == Trials::kCount);
  const int size = group_size(format);
  const Levels levels = levels_of(format);
  std::array<float, kGroups> scales{};
  std::array<float, kGroups> offsets{};
  for (int g = 0; g < kGroups; ++g) {
    const Grid grid = fit_scale_and_offset(weights.subspan(g * size, size), levels);
    scales[g] = grid.scale;
    offsets[g] = grid.offset;
  }

  const Factor scale(scales, kQ4Multiples);
  const Factor offset(offsets, kQ4Multiples);
  block.factors = join_halves(scale.bits(), offset.bits());
  for (int g = 0; g < kGroups; ++g) {
    const Weights group = weights.subspan(g * size, size);
    const int first_scale = scale.first_near(scales[g], kSide);
    const int first_offset = offset.first_near(offsets[g], kSide);
    Trials trials;
    for (int i = 0; i < Trials::kCount; ++i) {
      trials.scales[i] = scale.times(first_scale + (i % kSide));
      trials.offsets[i] = offset.times(first_offset + (i / kSide));
    }
    const Choice best = best_grid(group, levels, trials, Refit::Nothing);
    block.scales[g] = first_scale + (best.trial % kSide);
    block.offsets[g] = first_offset + (best.trial / kSide);
    round_to_grid(group, levels, best.grid, format.zero, &block.codes[g * size]);
  }
}

/// As the OCP's specification has it, the peak's exponent becomes the largest that a level has.
void encode_mxfp4(const Format& format, Weights weights, Block& block) {
  const std::array levels = levels_table(format.spacing);
  const int exponent = std::max(std::ilogb(peak_of(weights)), -125) - 3;
  block.factors = exponent + 128;
  for (int i = 0; i < kUnit; ++i) {
    const float exact = std::ldexp(weights[i], -exponent);
    const auto distance = [=](float level) { return std::abs(level - exact); };
    block.codes[i] = std::ranges::min_element(levels, {}, distance) - levels.begin();
  }
}

}  // namespace

Encoder encoder_of(BlockType type) {
  switch (type) {
    case BlockType::Q4_0:
    case BlockType::Q5_0:
    case BlockType::Q8_0: return encode_one_scale;
    case BlockType::Q4_K:
    case BlockType::Q5_K: return encode_with_offsets;
    case BlockType::MXFP4: return encode_mxfp4;
    case BlockType::Q6_K: return encode_q6_k;
    default: return nullptr;
  }
}

}  // namespace weft::quant
