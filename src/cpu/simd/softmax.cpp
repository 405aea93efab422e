#include "cpu/simd/softmax.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/softmax.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/math.h"
#include "cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<decltype(kTag)> kIntegers;
constexpr hn::RebindToUnsigned<decltype(kTag)> kWords;

/// A vector for each part of a row.
using Row = std::array<V, kTileVectors>;

HWY_INLINE Row load_row(const float* from) {
  Row row;
  WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) row[v] = hn::LoadU(kTag, from + v * kLanes);
  return row;
}

/// Replaces each vector x of these rows by `function(x, row, v)`, where it is the row's v-th.
template <class Function>
HWY_INLINE void transform(const Matrix& tile, Range rows, const Function& function) {
  auto* place = tile.at<float>(rows.begin);
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v, place += kLanes) {
      hn::StoreU(function(hn::LoadU(kTag, place), row, v), kTag, place);
    }
  }
}

HWY_INLINE void scale_rows(const Matrix& tile, const Row& factors) {
  transform(tile, {0, tile.rows},
            [&](V x, std::int64_t /*row*/, int v) HWY_ATTR { return x * factors[v]; });
}

template <class Mask>
HWY_INLINE V hidden_if(Mask mask, V score) {
  return hn::IfThenElse(hn::RebindMask(kTag, mask), hn::Set(kTag, -INFINITY), score);
}

void add_bias(const Matrix& scores, const Matrix& biases, float hiding) {
  transform(scores, {0, scores.rows}, [&](V x, std::int64_t row, int v) HWY_ATTR {
    const V bias = hn::LoadU(kTag, biases.at<float>(row, v * kLanes));
    return hidden_if(bias <= hn::Set(kTag, hiding), x + bias);
  });
}

void hide_out_of_reach(const Matrix& scores, Range seen) {
  const auto query = [](int v) HWY_ATTR { return hn::Iota(kIntegers, v * kLanes); };
  const auto all = [](std::int64_t i)
                       HWY_ATTR { return hn::Set(kIntegers, static_cast<std::int32_t>(i)); };
  transform(scores, {0, std::min(seen.begin + kTileColumns - 1, scores.rows)},
            [&](V x, std::int64_t row, int v)
                HWY_ATTR { return hidden_if(query(v) > all(row - seen.begin), x); });
  transform(scores, {std::clamp<std::int64_t>(seen.end, 0, scores.rows), scores.rows},
            [&](V x, std::int64_t row, int v)
                HWY_ATTR { return hidden_if(query(v) < all(row - seen.end + 1), x); });
}

void hide_other_sequences(const Matrix& scores, const std::int32_t* key_ids,
                          const std::int32_t* query_ids) {
  transform(scores, {0, scores.rows}, [&](V x, std::int64_t row, int v) HWY_ATTR {
    const auto ids = hn::LoadU(kIntegers, query_ids + v * kLanes);
    return hidden_if(ids != hn::Set(kIntegers, key_ids[row]), x);
  });
}

void weigh(const Matrix& scores, float* largest, float* totals, const Matrix& sums) {
  const Row old = load_row(largest);
  Row peaks = old;
  const auto* first = scores.at<float>(0);
  for (std::int64_t row = 0; row < scores.rows; ++row) {
    const Row values = load_row(first + row * kTileColumns);
    WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) peaks[v] = hn::Max(peaks[v], values[v]);
  }

  Row added;
  WEFT_UNROLLED for (V& sum : added) sum = hn::Zero(kTag);
  transform(scores, {0, scores.rows}, [&](V x, std::int64_t /*row*/, int v) HWY_ATTR {
    const V weight = quick_exp(x - peaks[v]);
    added[v] += weight;
    return weight;
  });

  Row shrink;
  WEFT_UNROLLED for (int v = 0; v < kTileVectors; ++v) {
    shrink[v] = quick_exp(old[v] - peaks[v]);
    float* const total = totals + v * kLanes;
    hn::StoreU(hn::MulAdd(hn::LoadU(kTag, total), shrink[v], added[v]), kTag, total);
    hn::StoreU(peaks[v], kTag, largest + v * kLanes);
  }
  scale_rows(sums, shrink);
}

void normalize(const Matrix& sums, const float* totals) {
  Row inverses = load_row(totals);
  WEFT_UNROLLED for (V& inverse : inverses) inverse = hn::Set(kTag, 1) / inverse;
  scale_rows(sums, inverses);
}

void dot_columns(const Matrix& a, const Matrix& b, float* sums) {
  const auto* left = a.at<float>(0);
  const auto* right = b.at<float>(0);
  for (std::int64_t column = 0; column < kTileColumns; column += kLanes) {
    V sum = hn::Zero(kTag);
    for (std::int64_t i = column; i < a.rows * kTileColumns; i += kTileColumns) {
      sum = hn::MulAdd(hn::LoadU(kTag, left + i), hn::LoadU(kTag, right + i), sum);
    }
    hn::StoreU(sum, kTag, sums + column);
  }
}

void weigh_back(const Matrix& scores, const Matrix& slopes, const float* log_sums,
                const float* means, float scale) {
  auto* slope = slopes.at<float>(0);
  transform(scores, {0, scores.rows}, [&](V x, std::int64_t /*row*/, int v) HWY_ATTR {
    const V weight = quick_exp(x - hn::LoadU(kTag, log_sums + v * kLanes));
    const V excess = hn::LoadU(kTag, slope) - hn::LoadU(kTag, means + v * kLanes);
    hn::StoreU(weight * excess * hn::Set(kTag, scale), kTag, slope);
    slope += kLanes;
    return weight;
  });
}

void drop(const Matrix& weights, const std::uint32_t* query_keys, std::int64_t first_key,
          float rate) {
  const auto threshold = hn::Set(kWords, dropout_threshold(rate));
  const V kept = hn::Set(kTag, 1 / (1 - rate));
  transform(weights, {0, weights.rows}, [&](V x, std::int64_t row, int v) HWY_ATTR {
    const auto draws = hash_lanes(hn::LoadU(kWords, query_keys + v * kLanes),
                                  hn::Set(kWords, static_cast<std::uint32_t>(first_key + row)));
    return x * hn::IfThenZeroElse(hn::RebindMask(kTag, draws < threshold), kept);
  });
}

}  // namespace
}  // namespace weft::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu::simd {

HWY_EXPORT(add_bias);
HWY_EXPORT(hide_out_of_reach);
HWY_EXPORT(hide_other_sequences);
HWY_EXPORT(weigh);
HWY_EXPORT(normalize);
HWY_EXPORT(dot_columns);
HWY_EXPORT(weigh_back);
HWY_EXPORT(drop);

void add_bias(const Matrix& scores, const Matrix& biases, float hiding) {
  HWY_DYNAMIC_DISPATCH(add_bias)(scores, biases, hiding);
}

void hide_out_of_reach(const Matrix& scores, Range seen) {
  HWY_DYNAMIC_DISPATCH(hide_out_of_reach)(scores, seen);
}

void hide_other_sequences(const Matrix& scores, const std::int32_t* key_ids,
                          const std::int32_t* query_ids) {
  HWY_DYNAMIC_DISPATCH(hide_other_sequences)(scores, key_ids, query_ids);
}

void weigh(const Matrix& scores, float* largest, float* totals, const Matrix& sums) {
  HWY_DYNAMIC_DISPATCH(weigh)(scores, largest, totals, sums);
}

void normalize(const Matrix& sums, const float* totals) {
  HWY_DYNAMIC_DISPATCH(normalize)(sums, totals);
}

void dot_columns(const Matrix& a, const Matrix& b, float* sums) {
  HWY_DYNAMIC_DISPATCH(dot_columns)(a, b, sums);
}

void weigh_back(const Matrix& scores, const Matrix& slopes, const float* log_sums,
                const float* means, float scale) {
  HWY_DYNAMIC_DISPATCH(weigh_back)(scores, slopes, log_sums, means, scale);
}

void drop(const Matrix& weights, const std::uint32_t* query_keys, std::int64_t first_key,
          float rate) {
  HWY_DYNAMIC_DISPATCH(drop)(weights, query_keys, first_key, rate);
}

}  // namespace weft::cpu::simd
#endif
