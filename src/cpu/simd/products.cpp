#include "cpu/simd/products.h"

#include <algorithm>
#include <array>

#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/products.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "base/half_simd.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {
namespace {

using Half = std::uint16_t;
using weft::HWY_NAMESPACE::promote_f16;

static_assert(kTileColumns <= kMostTileColumns);

std::int64_t tile_columns() { return kTileColumns; }

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const float* from) {
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const Half* from) {
  return promote_f16(d, hn::LoadU(hn::Rebind<Half, D>(), from));
}

HWY_INLINE V load_first(const float* from, std::int64_t count) {
  return hn::LoadN(kTag, from, count);
}

HWY_INLINE V load_first(const Half* from, std::int64_t count) {
  return promote_f16(kTag, hn::LoadN(hn::Rebind<Half, decltype(kTag)>(), from, count));
}

template <class T>
HWY_INLINE float load_one(const T* from) {
  return hn::GetLane(load(hn::CappedTag<float, 1>(), from));
}

// Packing.

/// Fills one panel from a matrix of any strides.
template <class T>
void pack_elements(Matrix from, float* to, std::int64_t width) {
  for (std::int64_t row = 0; row < from.rows; ++row) {
    const T* source = from.at<T>(row);
    for (std::int64_t column = 0; column < from.columns; ++column) {
      to[row * width + column] = load_one(source + column * from.column_stride);
    }
  }
}

/// Fills all panels from a matrix with contiguous rows, which it reads from end to end.
template <class T>
void pack_rows(Matrix from, Panels to) {
  constexpr std::int64_t kRowsAhead = 4;
  for (std::int64_t row = 0; row < from.rows; ++row) {
    const T* source = from.at<T>(row);
    const T* upcoming = from.at<T>(std::min(row + kRowsAhead, from.rows - 1));
    float* target = to.data + row * to.width;
    for (std::int64_t first = 0; first < from.columns; first += to.width) {
      const std::int64_t count = std::min(to.width, from.columns - first);
      std::int64_t i = 0;
      for (; i + kLanes <= count; i += kLanes) {
        hwy::Prefetch(upcoming + first + i);
        hn::StoreU(load(kTag, source + first + i), kTag, target + i);
      }
      if (i < count)
        hn::StoreN(load_first(source + first + i, count - i), kTag, target + i, count - i);
      target += to.panel_stride;
    }
  }
}

/// Fills one panel from a matrix with contiguous columns, by transposing blocks of 4 × 4.
template <class T>
void pack_columns(Matrix from, float* to, std::int64_t width) {
  const hn::FixedTag<float, 4> d;
  const std::int64_t rows = from.rows / 4 * 4;
  const std::int64_t columns = from.columns / 4 * 4;
  const std::int64_t stride = from.column_stride;
  for (std::int64_t column = 0; column < columns; column += 4) {
    const T* source = from.at<T>(0, column);
    float* target = to + column;
    for (std::int64_t row = 0; row < rows; row += 4, source += 4, target += 4 * width) {
      const auto c0 = load(d, source);
      const auto c1 = load(d, source + stride);
      const auto c2 = load(d, source + 2 * stride);
      const auto c3 = load(d, source + 3 * stride);
      const auto even_low = hn::InterleaveLower(d, c0, c2);
      const auto odd_low = hn::InterleaveLower(d, c1, c3);
      const auto even_high = hn::InterleaveUpper(d, c0, c2);
      const auto odd_high = hn::InterleaveUpper(d, c1, c3);
      hn::StoreU(hn::InterleaveLower(d, even_low, odd_low), d, target);
      hn::StoreU(hn::InterleaveUpper(d, even_low, odd_low), d, target + width);
      hn::StoreU(hn::InterleaveLower(d, even_high, odd_high), d, target + 2 * width);
      hn::StoreU(hn::InterleaveUpper(d, even_high, odd_high), d, target + 3 * width);
    }
  }
  if (columns < from.columns) {
    pack_elements<T>(from.with_columns({columns, from.columns}), to + columns, width);
  }
  if (rows < from.rows) {
    pack_elements<T>(from.with_rows({rows, from.rows}), to + rows * width, width);
  }
}

template <class T>
void pack_typed(const Matrix& from, const Panels& to) {
  if (from.column_stride == 1) return pack_rows<T>(from, to);
  const auto pack_panel = from.row_stride == 1 ? pack_columns<T> : pack_elements<T>;
  Range{0, from.columns}.for_each_part(to.width, [&](Range columns) {
    pack_panel(from.with_columns(columns), to.from(0, columns.begin).data, to.width);
  });
}

void pack(const Matrix& from, const Panels& to) {
  from.dtype == DType::F16 ? pack_typed<Half>(from, to) : pack_typed<float>(from, to);
}

// Matrix times matrix.

template <int Rows>
HWY_INLINE void multiply_tile(const Matrix& a, const float* b, float* c, std::int64_t c_stride,
                              Update update) {
  std::array<std::array<V, kTileVectors>, Rows> sums;
  std::array<const float*, Rows> a_rows;
  WEFT_UNROLLED for (int r = 0; r < Rows; ++r) {
    a_rows[r] = a.at<float>(r);
    WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
      sums[r][v] =
          update == Update::Add ? load(kTag, c + r * c_stride + v * kLanes) : hn::Zero(kTag);
    }
  }
  const std::int64_t step = a.column_stride;
  const float* const b_end = b + a.columns * kTileColumns;
  for (std::int64_t k = 0; b != b_end; k += step, b += kTileColumns) {
    std::array<V, kTileVectors> b_row;
    WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) b_row[v] = load(kTag, b + v * kLanes);
    WEFT_UNROLLED for (int r = 0; r < Rows; ++r) {
      const V factor = hn::Set(kTag, a_rows[r][k]);
      WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
        sums[r][v] = hn::MulAdd(factor, b_row[v], sums[r][v]);
      }
    }
  }
  WEFT_UNROLLED for (int r = 0; r < Rows; ++r) {
    WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
      hn::StoreU(sums[r][v], kTag, c + r * c_stride + v * kLanes);
    }
  }
}

/// A few rows of `a` stay in the first cache while the panels of `b` stream past from the second.
template <int Rows>
void multiply_strip(const Matrix& a, const Panels& b, const Matrix& c, Update update) {
  const float* panel = b.data;
  for (std::int64_t column = 0; column < c.columns; column += kTileColumns) {
    multiply_tile<Rows>(a, panel, c.at<float>(0, column), c.row_stride, update);
    panel += b.panel_stride;
  }
}

void multiply(const Matrix& a, const Panels& b, const Matrix& c, Update update) {
  static constexpr std::array kStrips{multiply_strip<1>, multiply_strip<2>, multiply_strip<3>,
                                      multiply_strip<4>, multiply_strip<5>, multiply_strip<6>};
  static_assert(kStrips.size() == kTileRows);
  Range{0, a.rows}.for_each_part(kTileRows, [&](Range rows) {
    kStrips[rows.size() - 1](a.with_rows(rows), b, c.with_rows(rows), update);
  });
}

// Vector times matrix. Several lines of the matrix are read at once, which keeps more loads in
// flight than one stream would.

constexpr int kStreams = 4;

/// y += x[r] · (row r of b), for the first `Count` rows.
template <int Count, class T>
HWY_INLINE void add_rows(const float* x, const T* b, std::int64_t stride, std::int64_t length,
                         float* y) {
  std::array<V, Count> factors;
  WEFT_UNROLLED for (int r = 0; r < Count; ++r) factors[r] = hn::Set(kTag, x[r]);
  std::int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    V sum = load(kTag, y + i);
    WEFT_UNROLLED for (int r = 0; r < Count; ++r) {
      sum = hn::MulAdd(factors[r], load(kTag, b + r * stride + i), sum);
    }
    hn::StoreU(sum, kTag, y + i);
  }
  if (i == length) return;
  V sum = load_first(y + i, length - i);
  WEFT_UNROLLED for (int r = 0; r < Count; ++r) {
    sum = hn::MulAdd(factors[r], load_first(b + r * stride + i, length - i), sum);
  }
  hn::StoreN(sum, kTag, y + i, length - i);
}

/// y[c] += x · (column c of b), for the first `Count` columns.
template <int Count, class T>
HWY_INLINE void add_dots(const float* x, const T* b, std::int64_t stride, std::int64_t length,
                         float* y) {
  std::array<V, Count> sums;
  WEFT_UNROLLED for (int c = 0; c < Count; ++c) sums[c] = hn::Zero(kTag);
  std::int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    WEFT_UNROLLED for (int c = 0; c < Count; ++c) {
      sums[c] = hn::MulAdd(load(kTag, x + i), load(kTag, b + c * stride + i), sums[c]);
    }
  }
  WEFT_UNROLLED for (int c = 0; c < Count; ++c) {
    if (const std::int64_t rest = length - i; rest > 0) {
      sums[c] = hn::MulAdd(load_first(x + i, rest), load_first(b + c * stride + i, rest), sums[c]);
    }
    y[c] += hn::ReduceSum(kTag, sums[c]);
  }
}

template <class T>
void multiply_vector_typed(const float* x, Matrix b, float* y) {
  std::int64_t i = 0;
  if (b.column_stride == 1) {
    for (; i + kStreams <= b.rows; i += kStreams) {
      add_rows<kStreams>(x + i, b.at<T>(i), b.row_stride, b.columns, y);
    }
    for (; i < b.rows; ++i) add_rows<1>(x + i, b.at<T>(i), b.row_stride, b.columns, y);
  } else {
    for (; i + kStreams <= b.columns; i += kStreams) {
      add_dots<kStreams>(x, b.at<T>(0, i), b.column_stride, b.rows, y + i);
    }
    for (; i < b.columns; ++i) add_dots<1>(x, b.at<T>(0, i), b.column_stride, b.rows, y + i);
  }
}

void multiply_vector(const float* x, const Matrix& b, float* y) {
  b.dtype == DType::F16 ? multiply_vector_typed<Half>(x, b, y)
                        : multiply_vector_typed<float>(x, b, y);
}

}  // namespace
}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu::simd {

HWY_EXPORT(tile_columns);
HWY_EXPORT(pack);
HWY_EXPORT(multiply);
HWY_EXPORT(multiply_vector);

std::int64_t tile_columns() { return HWY_DYNAMIC_DISPATCH(tile_columns)(); }

void pack(const Matrix& from, const Panels& to) { HWY_DYNAMIC_DISPATCH(pack)(from, to); }

void multiply(const Matrix& a, const Panels& b, const Matrix& c, Update update) {
  HWY_DYNAMIC_DISPATCH(multiply)(a, b, c, update);
}

void multiply_vector(const float* x, const Matrix& b, float* y) {
  HWY_DYNAMIC_DISPATCH(multiply_vector)(x, b, y);
}

}  // namespace weft::cpu::simd
#endif
