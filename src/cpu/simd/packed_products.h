#pragma once

#include <cstdint>

#include "cpu/matrix.h"
#include "cpu/simd/packed.h"
#include "cpu/simd/products.h"

// y = x · weightsᵀ for quantised weights, in integers.
//
// Each unit of x is rounded to 16-bit integers under a scale of its own. One instruction then does
// twice the multiply-adds that it does in f32, and no weight is converted to a float. The rounding
// moves a value by at most 2⁻¹⁶ of the largest in its unit, and sums within a group are exact.

namespace weft::cpu::simd {

/// For a few rows of x, which share each weight as it is decoded in registers. x and y are f32,
/// with contiguous rows.
void multiply_streamed(const Matrix& x, const PackedRows& weights, const Matrix& y);

/// One unit of each row of a strip, rounded: x = scale · level. The kernels choose how the levels
/// lie.
struct RoundedUnit {
  std::int16_t levels[kTileRows][quant::kUnit];
  float scales[kTileRows];
};

/// Rows of x, rounded, in strips of `kTileRows` whose units follow one another.
struct RoundedRows {
  RoundedUnit* strips = nullptr;
  std::int64_t units = 0;
  /// The sum of each of the weights' groups in each row, which their offsets multiply.
  Matrix sums;

  /// `range` starts a strip.
  [[nodiscard]] RoundedRows with_rows(Range range) const {
    return {strips + (range.begin / kTileRows * units), units, sums.with_rows(range)};
  }
};

/// Rounds f32 rows, which are contiguous, for weights of this format.
void round_rows(const Matrix& x, const quant::Format& format, const RoundedRows& to);

/// Some whole blocks of some rows of weights, decoded for `multiply_tiled` in scratch memory. Each
/// row is a column of the panels.
struct LevelPanels {
  LevelPanels(const PackedRows& weights, Range units);

  quant::Format format;
  Range units;
  ScratchPanels levels;  ///< An element is the levels of two weights, or on ARM of four.
  ScratchPanels scales;
  ScratchPanels offsets;
};

/// For many rows of x, over the units that `weights` has. The rows of `y` are contiguous, and it
/// has room for whole tiles.
void multiply_tiled(const RoundedRows& x, const LevelPanels& weights, const Matrix& y,
                    Update update);

}  // namespace weft::cpu::simd
