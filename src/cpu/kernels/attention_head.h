#pragma once

#include <cmath>
#include <cstdint>

#include "cpu/array.h"
#include "cpu/memory.h"
#include "ops/attention.h"

namespace weft::cpu {

/// The queries of one head that a thread takes at once, and so gathers the keys and values for.
inline constexpr std::int64_t kQueriesPerPart = 256;

/// The [T, D] matrix of one head of an array [B, T, H, D].
[[nodiscard]] Matrix head_matrix(const Array& array, std::int64_t batch, std::int64_t head);

/// The attention of one head, as in FlashAttention (Dao et al., 2022): it holds the scores of only
/// one tile of queries against one block of keys, which stay in the first cache.
struct AttentionHead {
  ops::AttentionSpec spec;
  Matrix q;
  Matrix k;  ///< The keys and values are f32, and close together in memory.
  Matrix v;
  const std::int32_t* sequence_ids = nullptr;  ///< One per query, if packed.
  std::uint32_t dropout_key = 0;
  std::int64_t first_query = 0;  ///< The index of its first query among those of all heads.
  float sink = -INFINITY;        ///< A further score, whose value is zero.
  Matrix bias{};                 ///< [T, S], if the spec says so.

  /// The keys that some of these queries see, but for sequence ids.
  [[nodiscard]] Range visible_keys(Range queries) const;

  /// Writes the output for `queries`, and to `log_sums` their log-sum-exp if it exists.
  void attend(Range queries, const Matrix& out, const Array& log_sums) const;

  /// Writes dq, and adds to dk and dv.
  void differentiate(const Matrix& out, const Array& log_sums, const Matrix& dout, const Matrix& dq,
                     const ScratchMatrix& dk, const ScratchMatrix& dv) const;
};

}  // namespace weft::cpu
