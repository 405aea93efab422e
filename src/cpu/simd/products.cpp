#include "cpu/simd/products.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/compiler.h"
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

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const hwy::bfloat16_t* from) {
  return hn::PromoteTo(d, hn::LoadU(hn::Rebind<hwy::bfloat16_t, D>(), from));
}

HWY_INLINE V load_first(const hwy::bfloat16_t* from, std::int64_t count) {
  return hn::PromoteTo(kTag, hn::LoadN(hn::Rebind<hwy::bfloat16_t, decltype(kTag)>(), from, count));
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
  const T* source = from.at<T>(0);
  // The columns whose panels are whole tiles wide, and so need no loop of their own.
  const std::int64_t tiled = to.width == kTileColumns ? from.columns / to.width * to.width : 0;
  for (std::int64_t row = 0; row < from.rows; ++row, source += from.row_stride) {
    const T* upcoming = source + (row + kRowsAhead < from.rows ? kRowsAhead * from.row_stride : 0);
    float* target = to.data + row * to.width;
    std::int64_t i = 0;
    for (; i < tiled; i += kTileColumns, target += to.panel_stride) {
      hwy::Prefetch(upcoming + i);
      WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
        hn::StoreU(load(kTag, source + i + v * kLanes), kTag, target + v * kLanes);
      }
    }
    for (; i + kLanes <= from.columns; i += kLanes, target += kLanes) {
      hwy::Prefetch(upcoming + i);
      hn::StoreU(load(kTag, source + i), kTag, target);
    }
    if (const std::int64_t rest = from.columns - i; rest > 0) {
      hn::StoreN(load_first(source + i, rest), kTag, target, rest);
    }
  }
}

/// Fills one panel from a matrix with contiguous columns. Each 128 bits of a vector transpose a
/// block of 4 × 4, and `Columns` / 4 of those lie side by side.
template <class T, int Columns = std::min<int>(kLanes, 8)>
void pack_columns(Matrix from, float* to, std::int64_t width) {
  const hn::FixedTag<float, Columns> d;
  const std::int64_t rows = from.rows / 4 * 4;
  const std::int64_t columns = from.columns / Columns * Columns;
  const std::int64_t stride = from.column_stride;
  const auto gather = [&](const T* first) HWY_ATTR {
    const hn::FixedTag<float, 4> quad;
    if constexpr (Columns == 4) {
      return load(quad, first);
    } else {
      return hn::Combine(d, load(quad, first + 4 * stride), load(quad, first));
    }
  };
  for (std::int64_t column = 0; column < columns; column += Columns) {
    const T* source = from.at<T>(0, column);
    float* target = to + column;
    for (std::int64_t row = 0; row < rows; row += 4, source += 4, target += 4 * width) {
      const auto c0 = gather(source);
      const auto c1 = gather(source + stride);
      const auto c2 = gather(source + 2 * stride);
      const auto c3 = gather(source + 3 * stride);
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
  if (from.dtype == DType::BF16) return pack_typed<hwy::bfloat16_t>(from, to);
  from.dtype == DType::F16 ? pack_typed<Half>(from, to) : pack_typed<float>(from, to);
}

// Matrix times matrix.

// The left operand gives where each row starts, and a cursor that walks along its columns.

HWY_INLINE std::int64_t depth_of(const Matrix& a) { return a.columns; }
HWY_INLINE std::int64_t depth_of(const Gathered& a) { return std::ssize(a.columns); }

HWY_INLINE const float* row_of(const Matrix& a, std::int64_t row) {
  return reinterpret_cast<const float*>(a.data) + row * a.row_stride;
}
HWY_INLINE const float* row_of(const Gathered& a, std::int64_t row) { return a.data + a.rows[row]; }

struct EvenSteps {
  std::int64_t offset;
  std::int64_t step;

  HWY_INLINE std::int64_t operator*() const { return offset; }
  HWY_INLINE void operator++() { offset += step; }
};

HWY_INLINE EvenSteps columns_of(const Matrix& a) { return {0, a.column_stride}; }
HWY_INLINE const std::int64_t* columns_of(const Gathered& a) { return a.columns.data(); }

template <int Rows, class Left>
HWY_INLINE void multiply_tile(const Left& a, std::int64_t row, const float* b, float* c,
                              std::int64_t c_stride, Update update) {
  std::array<std::array<V, kTileVectors>, Rows> sums;
  std::array<const float*, Rows> a_rows;
  WEFT_UNROLLED for (int r = 0; r < Rows; ++r) {
    a_rows[r] = row_of(a, row + r);
    hwy::Prefetch(c + r * c_stride + kTileColumns);
    WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
      sums[r][v] =
          update == Update::Add ? load(kTag, c + r * c_stride + v * kLanes) : hn::Zero(kTag);
    }
  }
  const float* const b_end = b + depth_of(a) * kTileColumns;
  // A core that runs two threads is short of instruction slots before it is short of multipliers,
  // so two terms share the loop's own instructions. With four, GCC runs out of registers.
  WEFT_UNROLL(2)
  for (auto column = columns_of(a); b != b_end; ++column, b += kTileColumns) {
    const std::int64_t k = *column;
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
template <int Rows, class Left>
HWY_NOINLINE void multiply_strip(const Left& a, const Panels& b, const Matrix& c, std::int64_t row,
                                 Update update, std::span<Lookahead> ahead) {
  auto* sums = reinterpret_cast<float*>(c.data) + row * c.row_stride;
  const float* panel = b.data;
  for (std::int64_t column = 0; column < c.columns; column += kTileColumns) {
    for (Lookahead& each : ahead) each.step();
    multiply_tile<Rows>(a, row, panel, sums + column, c.row_stride, update);
    panel += b.panel_stride;
  }
}

template <class Left>
void multiply_strips(const Left& a, std::int64_t count, const Panels& b, const Matrix& c,
                     Update update, std::span<Lookahead> ahead) {
  static constexpr std::array kStrips{multiply_strip<1, Left>, multiply_strip<2, Left>,
                                      multiply_strip<3, Left>, multiply_strip<4, Left>,
                                      multiply_strip<5, Left>, multiply_strip<6, Left>};
  static_assert(kStrips.size() == kTileRows);
  // Fewer rows have too few sums to hide a multiply-add's latency, so the last two strips share.
  constexpr std::int64_t kFewestRows = 4;
  for (std::int64_t row = 0; row < count;) {
    const std::int64_t left = count - row;
    const std::int64_t rows =
        left <= kTileRows ? left : std::clamp(left - kFewestRows, kFewestRows, kTileRows);
    kStrips[rows - 1](a, b, c, row, update, ahead);
    row += rows;
  }
}

void multiply(const Matrix& a, const Panels& b, const Matrix& c, Update update,
              std::span<Lookahead> ahead) {
  multiply_strips(a, a.rows, b, c, update, ahead);
}

void multiply_gathered(const Gathered& a, const Panels& b, const Matrix& c, Update update,
                       std::span<Lookahead> ahead) {
  multiply_strips(a, std::ssize(a.rows), b, c, update, ahead);
}

// Vector times matrix. Several lines of the matrix, far apart, are read at once, which keeps more
// loads in flight than one stream would.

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

/// y[c · y_stride] += x · (column c of b), for the first `Count` columns.
template <int Count, class T>
HWY_INLINE void add_dots(const float* x, const T* b, std::int64_t stride, std::int64_t length,
                         float* y, std::int64_t y_stride) {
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
    y[c * y_stride] += hn::ReduceSum(kTag, sums[c]);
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
    const std::int64_t gap = b.columns / kStreams;
    const T* column = b.at<T>(0);
    for (; i < gap; ++i, column += b.column_stride) {
      add_dots<kStreams>(x, column, gap * b.column_stride, b.rows, y + i, gap);
    }
    for (i *= kStreams; i < b.columns; ++i) add_dots<1>(x, b.at<T>(0, i), 0, b.rows, y + i, 0);
  }
}

/// Three columns with four rows fill sixteen registers.
constexpr int kSharedColumns = 3;

/// `add_dots` for `Rows` rows of x, which share each weight as it is widened. The columns are
/// `first`, and those `gap` and twice that further on. They are whole vectors long.
template <int Rows, class T>
HWY_NOINLINE void add_shared_dots(const Matrix& x, const Matrix& b, const Matrix& y,
                                  std::int64_t row, std::int64_t first, std::int64_t gap) {
  constexpr std::int64_t kAhead = 2048 / sizeof(T);
  std::array<const float*, Rows> xs;
  const T* column = reinterpret_cast<const T*>(b.data) + (first * b.column_stride);
  const std::int64_t stride = gap * b.column_stride;
  std::array<std::array<V, kSharedColumns>, Rows> sums;
  WEFT_UNROLLED for (int r = 0; r < Rows; ++r) {
    xs[r] = reinterpret_cast<const float*>(x.data) + ((row + r) * x.row_stride);
    WEFT_UNROLLED for (int c = 0; c < kSharedColumns; ++c) sums[r][c] = hn::Zero(kTag);
  }
  const std::int64_t length = b.rows;
  std::int64_t i = 0;
  WEFT_ROLLED do {
    std::array<V, kSharedColumns> weights;
    WEFT_UNROLLED for (int c = 0; c < kSharedColumns; ++c) {
      hwy::Prefetch(column + (c * stride) + i + kAhead);
      weights[c] = load(kTag, column + (c * stride) + i);
    }
    WEFT_UNROLLED for (int r = 0; r < Rows; ++r) {
      V own = load(kTag, xs[r] + i);
      keep_in_register(own);
      WEFT_UNROLLED for (int c = 0; c < kSharedColumns; ++c) {
        sums[r][c] = hn::MulAdd(own, weights[c], sums[r][c]);
      }
    }
    i += kLanes;
  }
  while (i < length);
  float* results = reinterpret_cast<float*>(y.data) + (row * y.row_stride) + first;
  WEFT_UNROLLED for (int r = 0; r < Rows; ++r) {
    WEFT_UNROLLED for (int c = 0; c < kSharedColumns; ++c) {
      results[(r * y.row_stride) + (c * gap)] += hn::ReduceSum(kTag, sums[r][c]);
    }
  }
}

template <class T>
void multiply_vectors_typed(const Matrix& x, const Matrix& b, const Matrix& y) {
  static constexpr std::array kDots{add_shared_dots<1, T>, add_shared_dots<2, T>,
                                    add_shared_dots<3, T>, add_shared_dots<4, T>};
  const bool shares = x.rows > 1 && b.column_stride != 1 && b.rows > 0 && b.rows % kLanes == 0;
  const std::int64_t gap = shares ? b.columns / kSharedColumns : 0;
  const std::int64_t rows = ceil_div(x.rows, ceil_div<std::int64_t>(x.rows, std::ssize(kDots)));
  for (std::int64_t first = 0; first < gap; ++first) {
    for (std::int64_t row = 0; row < x.rows; row += rows) {
      kDots[std::min(rows, x.rows - row) - 1](x, b, y, row, first, gap);
    }
  }
  const Range rest{gap * kSharedColumns, b.columns};
  for (std::int64_t row = 0; row < x.rows && rest.size() > 0; ++row) {
    if (gap == 0) {
      multiply_vector_typed<T>(x.at<float>(row), b, y.at<float>(row));
      continue;
    }
    for (std::int64_t i = rest.begin; i < rest.end; ++i) {
      add_dots<1>(x.at<float>(row), b.at<T>(0, i), 0, b.rows, y.at<float>(row, i), 0);
    }
  }
}

void multiply_vectors(const Matrix& x, const Matrix& b, const Matrix& y) {
  if (b.dtype == DType::BF16) return multiply_vectors_typed<hwy::bfloat16_t>(x, b, y);
  b.dtype == DType::F16 ? multiply_vectors_typed<Half>(x, b, y)
                        : multiply_vectors_typed<float>(x, b, y);
}

}  // namespace
}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu::simd {

HWY_EXPORT(tile_columns);
HWY_EXPORT(pack);
HWY_EXPORT(multiply);
HWY_EXPORT(multiply_gathered);
HWY_EXPORT(multiply_vectors);

std::int64_t tile_columns() { return HWY_DYNAMIC_DISPATCH(tile_columns)(); }

void pack(const Matrix& from, const Panels& to) { HWY_DYNAMIC_DISPATCH(pack)(from, to); }

void multiply(const Matrix& a, const Panels& b, const Matrix& c, Update update,
              std::span<Lookahead> ahead) {
  HWY_DYNAMIC_DISPATCH(multiply)(a, b, c, update, ahead);
}

void multiply_gathered(const Gathered& a, const Panels& b, const Matrix& c, Update update,
                       std::span<Lookahead> ahead) {
  HWY_DYNAMIC_DISPATCH(multiply_gathered)(a, b, c, update, ahead);
}

void multiply_vectors(const Matrix& x, const Matrix& b, const Matrix& y) {
  HWY_DYNAMIC_DISPATCH(multiply_vectors)(x, b, y);
}

}  // namespace weft::cpu::simd
#endif
