#pragma once

#include <optional>

#include "gpu/kernels/attention_engine.h"

namespace weft::gpu {

/// Scores are kept in units of log 2. A masked one lies far below where a running maximum starts,
/// so its weight is exactly zero even before any key has been seen.
inline constexpr float kMaskedScore = -3e38F;
inline constexpr float kInitialPeak = -1e38F;

struct Range {
  U32 begin, end;

  [[nodiscard]] Bool contains(U32 i) const { return begin <= i && i < end; }
};

/// Which keys a query sees, apart from packing. Query t stands at the position of key t + shift.
struct Band {
  bool causal = true;
  std::int64_t window = 0;
  U32 shift;
  U32 queries, keys;

  [[nodiscard]] Range keys_of(U32 query) const;
  [[nodiscard]] Range queries_of(U32 key) const;
};

/// A workgroup's place: one block of the rows of one head.
struct HeadBlock {
  U32 batch, head, first;
  AttentionTiling tiling;
  std::unique_ptr<AttentionEngine> engine;

  /// Launches a workgroup for each block of `own` [B, rows, heads, D]. With `last_first`, the
  /// blocks that have the most to do under a causal mask start first.
  HeadBlock(Kernel& k, const Lowering& lowering, const AttentionTiling& tiling, const View& own,
            bool last_first);

  /// The block's own rows of a [B, rows, heads, D] operand.
  [[nodiscard]] RowSource own_rows(Kernel& k, const std::string& name, const View& view) const;
  /// The rows that this thread sees.
  [[nodiscard]] std::vector<U32> rows() const;

  /// The streamed rows of one step.
  struct Step {
    std::vector<U32> rows;  ///< Those that this thread sees.
    U32 place;              ///< Among the staged rows.
    Bool is_inside;         ///< Whether all are visible to all own rows.

    /// Sets the `scores` that are not `seen(own index, streamed index)` to `kMaskedScore`. Most
    /// steps lie inside the band, and skip that unless rows are `packed`.
    void mask(Weights& scores, bool packed,
              const std::function<Bool(std::size_t, std::size_t)>& seen) const;
  };
  /// Streams two sources over all rows that `visible` gives for any own row. Both ends of that
  /// range must grow with the own row.
  void stream(const std::function<Range(U32)>& visible, const std::array<RowSource, 2>& sources,
              const std::function<void(const Step&)>& step) const;
};

/// The rows of one head of an operand [rows, heads, D].
[[nodiscard]] inline RowSource rows_of(const Operand& operand, U32 head) {
  return [own = operand.at(1, head)](U32 row) { return own[row]; };
}

/// All that differs between attention over tensors and over a cache.
struct FlashForward {
  Band band;
  float scale = 1;
  RowSource queries, keys, values, results;
  std::optional<Operand> sequence_ids;
  float dropout = 0;
  std::function<U32(U32 query)> dropout_key;
  std::optional<Operand> log_sums;
  std::optional<F32> sink;      ///< A further score, whose value is zero.
  std::optional<Operand> bias;  ///< [T, S]
};

/// A score in units of log 2, plus the bias [T, S] of its query and its key.
[[nodiscard]] F32 biased(F32 score, const Operand& bias, U32 query, U32 key);

void flash_forward(const HeadBlock& block, const FlashForward& problem);

}  // namespace weft::gpu
