#pragma once

#include <cstdint>
#include <span>

#include "cpu/lookahead.h"
#include "cpu/matrix.h"

namespace weft::cpu::simd {

/// The rows and the columns of the tile of a product that is held in registers.
inline constexpr std::int64_t kTileRows = 6;
[[nodiscard]] std::int64_t tile_columns();
inline constexpr std::int64_t kMostTileColumns = 64;

/// An f32 matrix cut into panels of `width` columns, each in row-major order, so that a tile of a
/// product reads its right operand as one stream.
struct Panels {
  float* data = nullptr;
  std::int64_t width = 0;
  std::int64_t panel_stride = 0;

  /// The part from this row and this column on. The column is the first of a panel.
  [[nodiscard]] Panels from(std::int64_t row, std::int64_t column) const {
    return {data + column / width * panel_stride + row * width, width, panel_stride};
  }
};

/// Copies a matrix of halves or of any 32 bits. If there are several panels, they are
/// `tile_columns` wide.
void pack(const Matrix& from, const Panels& to);

/// Whether a product replaces its destination or is added to it.
enum class Update : std::uint8_t { Assign, Add };

/// c = a · b, for f32 `a` of any strides. The rows of `c` are contiguous and have room for whole
/// tiles. Each element is summed in the order of a's columns, so cutting a product into blocks in
/// any way changes no bit.
/// Each of `ahead` takes a step with each tile.
void multiply(const Matrix& a, const Panels& b, const Matrix& c, Update update,
              std::span<Lookahead> ahead = {});

/// An f32 matrix whose element (r, k) is `data[rows[r] + columns[k]]`, as the patches of a
/// convolution are.
struct Gathered {
  const float* data = nullptr;
  std::span<const std::int64_t> rows;
  std::span<const std::int64_t> columns;
};

/// `multiply` for such an `a`.
void multiply_gathered(const Gathered& a, const Panels& b, const Matrix& c, Update update,
                       std::span<Lookahead> ahead = {});

/// Whether `multiply_vectors` can read the matrix: one of its axes is contiguous.
[[nodiscard]] inline bool can_stream(const Matrix& matrix) {
  return matrix.row_stride == 1 || matrix.column_stride == 1;
}

/// y += x · b for a few contiguous f32 rows, reading the matrix of halves or f32 where it lies.
/// Each row gets the very bits that it would get alone.
void multiply_vectors(const Matrix& x, const Matrix& b, const Matrix& y);

}  // namespace weft::cpu::simd
