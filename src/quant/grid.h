#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace weft::quant {

/// The values scale · level + offset.
struct Grid {
  float scale = 0;
  float offset = 0;
};

/// The whole numbers from `low` to `high`.
struct Levels {
  int low = 0;
  int high = 0;
};

/// Grids that are tried side by side, one to a SIMD lane.
struct Trials {
  static constexpr int kCount = 16;
  std::array<float, kCount> scales{};
  std::array<float, kCount> offsets{};
};

/// What may change in a grid once each weight has its level. An offset never becomes positive.
enum class Refit : std::uint8_t { Nothing, Scale, ScaleAndOffset };

struct Choice {
  int trial = 0;
  Grid grid;
};

/// Rounds the weights to each grid, refits it by least squares, and returns the one with the least
/// squared error. Errors in large weights count for more.
[[nodiscard]] Choice best_grid(std::span<const float> weights, Levels levels, const Trials& trials,
                               Refit refit);

/// The nearest level of each weight, plus `zero`. Their number is a multiple of 16.
void round_to_grid(std::span<const float> weights, Levels levels, Grid grid, int zero,
                   std::uint8_t* codes);

}  // namespace weft::quant
