#pragma once

#include <cstddef>
#include <cstdint>

#include "base/compiler.h"
#include "cpu/matrix.h"

namespace weft::cpu {

/// Fetches a matrix into the cache a few lines at a time, while work on the one before it goes on.
class Lookahead {
 public:
  Lookahead() = default;
  /// It is done after `steps` steps. A matrix with no contiguous axis is left alone.
  Lookahead(const Matrix& upcoming, std::int64_t steps) {
    const Matrix matrix = upcoming.column_stride == 1 ? upcoming : upcoming.transposed();
    if (matrix.column_stride != 1 || matrix.columns <= 0 || matrix.rows <= 0) return;
    const auto element_bytes = static_cast<std::int64_t>(size_of(matrix.dtype));
    row_ = matrix.data;
    rows_left_ = matrix.rows;
    row_bytes_ = matrix.columns * element_bytes;
    stride_bytes_ = matrix.row_stride * element_bytes;
    lines_per_step_ = (rows_left_ * (row_bytes_ / kLineBytes + 1) / steps) + 1;
  }

  void step() {
    for (std::int64_t i = 0; i < lines_per_step_ && rows_left_ > 0; ++i) {
      prefetch<CacheLevel::Second>(row_ + done_);
      done_ += kLineBytes;
      if (done_ < row_bytes_) continue;
      done_ = 0;
      if (--rows_left_ > 0) row_ += stride_bytes_;
    }
  }

 private:
  static constexpr std::int64_t kLineBytes = 64;

  const std::byte* row_ = nullptr;
  std::int64_t done_ = 0;
  std::int64_t rows_left_ = 0;
  std::int64_t row_bytes_ = 0;
  std::int64_t stride_bytes_ = 0;
  std::int64_t lines_per_step_ = 0;
};

}  // namespace weft::cpu
