#pragma once

#include <weft/tensor.h>

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "generate/block_pool.h"

namespace weft::inference {

/// Copies of the states that cannot rewind, each from the moment when a sequence had been fed some
/// tokens. A later prompt that begins with those tokens can go on from there.
class Snapshots {
 public:
  struct Snapshot {
    std::vector<std::int32_t> tokens;
    CacheScope scope;
    Tensors states;
  };

  /// How many are kept for that many sequences: the last turn of each, and a beginning that they
  /// share.
  [[nodiscard]] static std::int64_t capacity_for(std::int64_t sequences) { return sequences + 1; }

  explicit Snapshots(std::int64_t sequences) : capacity_(capacity_for(sequences)) {}

  /// The one of this scope with the longest beginning of `tokens`, or null.
  [[nodiscard]] const Snapshot* find(std::span<const std::int32_t> tokens, const CacheScope& scope);
  /// Drops the one that was used least recently if need be, so that `add` can follow.
  void make_room();
  void add(Snapshot snapshot) { kept_.push_front(std::move(snapshot)); }
  /// Drops those of any beginning of `tokens`, whose states are damaged.
  void discard(std::span<const std::int32_t> tokens);

 private:
  std::int64_t capacity_;
  std::list<Snapshot> kept_;  ///< The most recently used first.
};

}  // namespace weft::inference
