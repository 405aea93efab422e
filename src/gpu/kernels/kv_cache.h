#pragma once

#include <vector>

#include "gpu/kernels/attention.h"

// What the kernels of `ops::CachedAttention` share.

namespace weft::gpu {

/// The operands of a task by name.
struct CachedProblem {
  explicit CachedProblem(const Task& task);

  /// The positions that a sequence has room for.
  [[nodiscard]] std::int64_t capacity() const { return blocks.shape[1] * cache.shape[1]; }
  /// Those that a query sees at most.
  [[nodiscard]] std::int64_t reach() const { return window > 0 ? window : capacity(); }
  [[nodiscard]] std::int64_t heads_per_key() const { return q.shape[2] / k.shape[2]; }
  [[nodiscard]] std::int64_t head_size() const { return q.shape[3]; }
  [[nodiscard]] bool is_in_bytes() const { return cache.dtype == DType::U32; }
  /// The operations that a full cache takes.
  [[nodiscard]] double most_flops() const {
    return 4.0 * static_cast<double>(q.count()) * static_cast<double>(reach());
  }

  /// A choice that is timed on a cache that is three quarters full.
  [[nodiscard]] Choice choice(const std::string& name) const;

  View q, k, v, cache, spans, blocks, rotation, sinks;
  float scale;
  std::int64_t window;
};

/// The cache as one sequence of the batch sees it.
class Sequence {
 public:
  Sequence(Kernel& k, const CachedProblem& problem, U32 batch);

  /// The key (0) or the value (1) of one head at a position.
  [[nodiscard]] HeadRow entry(U32 position, int which, U32 head) const;
  [[nodiscard]] Band band() const { return {true, problem_.window, start, length, start + length}; }

  U32 start, length;  ///< Of its new tokens.

 private:
  const CachedProblem& problem_;
  Operand cache_;
  Operand blocks_;
};

/// A head's sink in units of log 2, as scores are.
[[nodiscard]] inline F32 sink_of(Kernel& k, const CachedProblem& problem, U32 head) {
  return k.operand("sinks", problem.sinks).load(head) * kLog2E;
}

/// For up to `kMostDecodedTokens` new tokens in each sequence.
void lower_decode_attention(Lowering& lowering, const CachedProblem& problem, View result);

}  // namespace weft::gpu
