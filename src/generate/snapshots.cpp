#include "generate/snapshots.h"

#include <algorithm>

namespace weft::inference {
namespace {

bool begins(std::span<const std::int32_t> tokens, const Snapshots::Snapshot& snapshot) {
  return std::ranges::mismatch(snapshot.tokens, tokens).in1 == snapshot.tokens.end();
}

}  // namespace

const Snapshots::Snapshot* Snapshots::find(std::span<const std::int32_t> tokens,
                                           const CacheScope& scope) {
  const auto saved = [&](const Snapshot& own) {
    return own.scope == scope && begins(tokens, own) ? own.tokens.size() : 0;
  };
  const auto best = std::ranges::max_element(kept_, {}, saved);
  if (best == kept_.end() || saved(*best) == 0) return nullptr;
  kept_.splice(kept_.begin(), kept_, best);
  return &*best;
}

void Snapshots::make_room() {
  if (std::ssize(kept_) >= capacity_) kept_.pop_back();
}

void Snapshots::discard(std::span<const std::int32_t> tokens) {
  kept_.remove_if([&](const Snapshot& own) { return begins(tokens, own); });
}

}  // namespace weft::inference
