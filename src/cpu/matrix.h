#pragma once

#include <weft/types.h>

#include <cstddef>
#include <cstdint>

#include "cpu/range.h"

namespace weft::cpu {

/// A strided window on memory. Strides count elements.
struct Matrix {
  std::byte* data = nullptr;
  DType dtype = DType::F32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;

  [[nodiscard]] static Matrix of(float* data, std::int64_t rows, std::int64_t columns,
                                 std::int64_t row_stride) {
    return {reinterpret_cast<std::byte*>(data), DType::F32, rows, columns, row_stride};
  }

  template <class T = std::byte>
  [[nodiscard]] T* at(std::int64_t row, std::int64_t column = 0) const {
    const auto element_bytes = static_cast<std::int64_t>(size_of(dtype));
    return reinterpret_cast<T*>(data + (row * row_stride + column * column_stride) * element_bytes);
  }

  [[nodiscard]] Matrix with_rows(Range range) const {
    return {at(range.begin), dtype, range.size(), columns, row_stride, column_stride};
  }
  [[nodiscard]] Matrix with_columns(Range range) const {
    return {at(0, range.begin), dtype, rows, range.size(), row_stride, column_stride};
  }
  [[nodiscard]] Matrix transposed() const {
    return {data, dtype, columns, rows, column_stride, row_stride};
  }
};

}  // namespace weft::cpu
