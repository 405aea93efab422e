#pragma once

#include <cstdint>

#include "cpu/matrix.h"
#include "quant/format.h"

namespace weft::cpu::simd {

/// Quantised rows of `width` weights.
struct PackedRows {
  quant::Format format;
  std::int64_t width = 0;
  Matrix words;

  [[nodiscard]] PackedRows with_rows(Range range) const {
    return {format, width, words.with_rows(range)};
  }
};

/// Decodes some whole blocks of each row into an f32 matrix with contiguous rows.
void decode(const PackedRows& rows, Range weights, const Matrix& to);

/// y = x · rowsᵀ for a few rows of x, decoding in registers. x and y are f32, with contiguous rows.
void multiply_packed(const Matrix& x, const PackedRows& rows, const Matrix& y);

}  // namespace weft::cpu::simd
