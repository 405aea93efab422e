#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weft::inference {

/// The blocks of a KV cache that one sequence has, in the order of its positions.
using Blocks = std::vector<std::int32_t>;

/// As `GenerateOptions::cache_scope`.
using CacheScope = std::optional<std::string>;

/// Lends the blocks of a KV cache to sequences, and remembers which tokens each holds. A block's
/// keys depend on all tokens before them, so the blocks form a tree in which each path spells a
/// text. Sequences that begin alike share whole blocks. One that nobody has keeps its tokens until
/// it is lent again, the least recently used first.
///
/// A sequence finds only the blocks of its own scope. One without a scope may also take over an
/// unused block of which only the beginning matches.
class BlockPool {
 public:
  /// With `keeps_branches`, a block is never rewritten to save part of it while others follow it.
  BlockPool(std::int64_t blocks, std::int64_t block_size, bool keeps_branches);

  /// How many of the first `tokens` it holds in whole blocks.
  [[nodiscard]] std::int64_t whole_prefix(std::span<const std::int32_t> tokens,
                                          const CacheScope& scope) const;
  /// Fills the empty `blocks` with those that hold the longest beginning of `tokens`, and returns
  /// its length. The sequence may write from there on.
  std::int64_t take_prefix(std::span<const std::int32_t> tokens, Blocks& blocks,
                           const CacheScope& scope = {});
  /// Adds to `blocks` until they cover `positions`.
  void extend(Blocks& blocks, std::int64_t positions);
  /// Notes that `blocks` hold `tokens`, or will before any work that is queued later runs.
  void record(const Blocks& blocks, std::span<const std::int32_t> tokens,
              const CacheScope& scope = {});
  /// Takes `blocks` back, and empties the list.
  void release(Blocks& blocks);
  /// The same for blocks whose contents are damaged: no later sequence finds them.
  void discard(Blocks& blocks);

 private:
  struct Block {
    std::vector<std::int32_t> tokens;  ///< Empty unless it is in the tree.
    CacheScope scope;
    std::int32_t parent = 0;
    Blocks children;
    std::int64_t users = 0;
    std::list<std::int32_t>::iterator place;  ///< In `unused_`, while it has no users.
  };

  struct Match {
    std::int64_t length = 0;
    Blocks last_first;
  };

  [[nodiscard]] Match longest_match(std::int32_t parent, std::span<const std::int32_t> tokens,
                                    const CacheScope& scope) const;
  void use(std::int32_t block);
  /// Takes a block out of the tree, with all that follow it.
  void forget(std::int32_t block);

  std::int64_t block_size_;
  bool keeps_branches_;
  std::vector<Block> blocks_;  ///< The last is the tree's root, and no block of the cache.
  std::int32_t root_;
  /// In the order in which they will be lent, which puts each before its parent.
  std::list<std::int32_t> unused_;
};

}  // namespace weft::inference
