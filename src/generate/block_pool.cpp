#include "generate/block_pool.h"

#include <algorithm>
#include <ranges>

#include "base/fail.h"

namespace weft::inference {

BlockPool::BlockPool(std::int64_t blocks, std::int64_t block_size, bool keeps_branches)
    : block_size_(block_size),
      keeps_branches_(keeps_branches),
      blocks_(blocks + 1),
      root_(static_cast<std::int32_t>(blocks)) {
  for (std::int32_t id = 0; id < root_; ++id) blocks_[id].place = unused_.insert(unused_.end(), id);
}

std::int64_t BlockPool::whole_prefix(std::span<const std::int32_t> tokens,
                                     const CacheScope& scope) const {
  return longest_match(root_, tokens, scope).length / block_size_ * block_size_;
}

std::int64_t BlockPool::take_prefix(std::span<const std::int32_t> tokens, Blocks& blocks,
                                    const CacheScope& scope) {
  const Match match = longest_match(root_, tokens, scope);
  blocks.assign(match.last_first.rbegin(), match.last_first.rend());
  for (const std::int32_t id : blocks) use(id);
  if (const std::int64_t kept = match.length % block_size_; kept > 0) {
    Block& last = blocks_[blocks.back()];
    last.tokens.resize(kept);
    while (!last.children.empty()) forget(last.children.back());
  }
  return match.length;
}

void BlockPool::extend(Blocks& blocks, std::int64_t positions) {
  while (std::ssize(blocks) * block_size_ < positions) {
    require(!unused_.empty(), "The KV cache is full; end a sequence first.");
    const std::int32_t id = unused_.front();
    forget(id);
    use(id);
    blocks.push_back(id);
  }
}

void BlockPool::record(const Blocks& blocks, std::span<const std::int32_t> tokens,
                       const CacheScope& scope) {
  // Within a scope nobody could use part of a block, so that one is better lent again first.
  if (scope) tokens = tokens.first(tokens.size() - (tokens.size() % block_size_));
  for (std::size_t i = 0; !tokens.empty(); ++i) {
    const auto own = tokens.first(std::min<std::size_t>(block_size_, tokens.size()));
    tokens = tokens.subspan(own.size());
    Block& block = blocks_[blocks.at(i)];
    if (block.tokens.empty()) {
      block.scope = scope;
      block.parent = i == 0 ? root_ : blocks[i - 1];
      blocks_[block.parent].children.push_back(blocks[i]);
    }
    if (block.tokens.size() < own.size()) block.tokens.assign(own.begin(), own.end());
  }
}

void BlockPool::release(Blocks& blocks) {
  for (const std::int32_t id : std::views::reverse(blocks)) {
    Block& block = blocks_[id];
    if (--block.users > 0) continue;
    block.place = unused_.insert(block.tokens.empty() ? unused_.begin() : unused_.end(), id);
  }
  blocks.clear();
}

void BlockPool::discard(Blocks& blocks) {
  for (const std::int32_t id : std::views::reverse(blocks)) forget(id);
  release(blocks);
}

// Two children may hold the same tokens, if sequences computed them side by side.
BlockPool::Match BlockPool::longest_match(std::int32_t parent, std::span<const std::int32_t> tokens,
                                          const CacheScope& scope) const {
  Match best;
  for (const std::int32_t id : blocks_[parent].children) {
    const Block& block = blocks_[id];
    if (block.scope != scope) continue;
    const std::int64_t common = std::ranges::mismatch(tokens, block.tokens).in1 - tokens.begin();
    // The rest of a block that matches in part will be overwritten.
    const bool is_spare = block.users == 0 && (block.children.empty() || !keeps_branches_);
    if (common < block_size_ && (scope || !is_spare)) continue;
    Match match =
        common == block_size_ ? longest_match(id, tokens.subspan(common), scope) : Match();
    match.length += common;
    if (match.length <= best.length) continue;
    match.last_first.push_back(id);
    best = std::move(match);
  }
  return best;
}

void BlockPool::use(std::int32_t block) {
  if (blocks_[block].users++ == 0) unused_.erase(blocks_[block].place);
}

void BlockPool::forget(std::int32_t block) {
  Block& own = blocks_[block];
  if (own.tokens.empty()) return;
  while (!own.children.empty()) forget(own.children.back());
  own.tokens.clear();
  std::erase(blocks_[own.parent].children, block);
  if (own.users == 0) unused_.splice(unused_.begin(), unused_, own.place);
}

}  // namespace weft::inference
