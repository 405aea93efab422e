#include "generate/block_pool.h"

#include <gtest/gtest.h>

namespace weft::test {
namespace {

using inference::BlockPool;
using inference::Blocks;
using Tokens = std::vector<std::int32_t>;

/// Stores `tokens` as a sequence does, and returns how many were there already.
std::int64_t store(BlockPool& pool, const Tokens& tokens, Blocks& blocks) {
  const std::int64_t found = pool.take_prefix(tokens, blocks);
  pool.extend(blocks, std::ssize(tokens));
  pool.record(blocks, tokens);
  return found;
}

std::int64_t visit(BlockPool& pool, const Tokens& tokens) {
  Blocks blocks;
  const std::int64_t found = store(pool, tokens, blocks);
  pool.release(blocks);
  return found;
}

TEST(BlockPool, SharesOnlyWholeBlocksThatAreInUse) {
  BlockPool pool(4, 2, true);
  Blocks first;
  Blocks second;
  EXPECT_EQ(store(pool, {1, 2, 3}, first), 0);
  EXPECT_EQ(store(pool, {1, 2, 3, 4}, second), 2);
  EXPECT_EQ(second[0], first[0]);
  EXPECT_NE(second[1], first[1]);

  // The shared block stays with the second when the first has gone.
  pool.release(first);
  EXPECT_EQ(visit(pool, {5, 6, 7, 8}), 0);
  EXPECT_EQ(visit(pool, {1, 2, 3, 4}), 4);
}

TEST(BlockPool, TellsEqualTokensAfterDifferentBeginningsApart) {
  BlockPool pool(8, 2, true);
  visit(pool, {1, 2, 3, 4});
  EXPECT_EQ(visit(pool, {3, 4}), 0);
  EXPECT_EQ(visit(pool, {9, 9, 3, 4}), 0);
}

TEST(BlockPool, EvictsTheLeastRecentlyUsedFromItsEnd) {
  BlockPool pool(4, 2, true);
  visit(pool, {1, 1, 1, 1});
  visit(pool, {2, 2, 2, 2});
  EXPECT_EQ(visit(pool, {1, 1, 1, 1}), 4);
  visit(pool, {3, 3});
  EXPECT_EQ(visit(pool, {1, 1, 1, 1}), 4);
  EXPECT_EQ(visit(pool, {2, 2, 2, 2}), 2);
}

TEST(BlockPool, SpendsEmptyBlocksBeforeAnyThatHoldTokens) {
  BlockPool pool(2, 2, true);
  visit(pool, {1, 1});
  for (int i = 0; i < 3; ++i) {
    Blocks unrecorded;
    pool.extend(unrecorded, 2);
    pool.release(unrecorded);
  }
  EXPECT_EQ(visit(pool, {1, 1}), 2);
}

TEST(BlockPool, RewritesABlockThatOthersFollowOnlyIfItKeepsNoBranches) {
  for (const bool keeps_branches : {true, false}) {
    BlockPool pool(6, 2, keeps_branches);
    visit(pool, {1, 2, 3, 4});
    EXPECT_EQ(visit(pool, {1, 9, 3, 4}), keeps_branches ? 0 : 1);
    EXPECT_EQ(visit(pool, {1, 2, 3, 4}), keeps_branches ? 4 : 1);
  }
}

TEST(BlockPool, FollowsTheLongerOfTwoTwins) {
  BlockPool pool(4, 2, true);
  Blocks first;
  Blocks second;
  pool.extend(first, 2);
  pool.extend(second, 4);
  pool.record(first, Tokens{1, 2});
  pool.record(second, Tokens{1, 2, 3, 4});
  EXPECT_EQ(visit(pool, {1, 2, 3, 4, 5}), 4);
}

}  // namespace
}  // namespace weft::test
