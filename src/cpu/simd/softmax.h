#pragma once

#include <cstdint>

#include "cpu/matrix.h"

// The steps of attention between its products. They work on a tile of scores: a contiguous f32
// matrix with a row for each key and a column for each of `tile_columns` queries. A query thus
// keeps to its lane, and nothing is reduced across a vector. Each array has one entry per query.

namespace weft::cpu::simd {

/// Gives a score of -∞ to row r for each query i unless `seen.begin` ≤ r - i < `seen.end`.
void hide_out_of_reach(const Matrix& scores, Range seen);
/// The same where a key's sequence is not the query's.
void hide_other_sequences(const Matrix& scores, const std::int32_t* key_ids,
                          const std::int32_t* query_ids);

/// Adds a tile of biases to the scores, but gives -∞ where a bias is `hiding` or less.
void add_bias(const Matrix& scores, const Matrix& biases, float hiding);

/// One step of the online softmax (Milakov and Gimelshein, 2018). Raises `largest` to these scores,
/// turns them into exp(score - largest), and adds them to `totals`. What was summed under the old
/// `largest`, in `totals` and in each row of `sums`, is first scaled to the new one.
void weigh(const Matrix& scores, float* largest, float* totals, const Matrix& sums);
/// Divides each row of `sums` by `totals`.
void normalize(const Matrix& sums, const float* totals);

/// For each query, the sum over the rows of a · b.
void dot_columns(const Matrix& a, const Matrix& b, float* sums);

/// Turns scores into their weights P = exp(score - log_sum), and `slopes` from the gradient of P
/// into that of the unscaled scores: scale · P · (slope - mean).
void weigh_back(const Matrix& scores, const Matrix& slopes, const float* log_sums,
                const float* means, float scale);

/// Dropout, by hash(query_keys[i], first_key + r).
void drop(const Matrix& weights, const std::uint32_t* query_keys, std::int64_t first_key,
          float rate);

}  // namespace weft::cpu::simd
