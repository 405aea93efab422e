#include "data/windows.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "train/workspace.h"

namespace weft::data {
namespace {

using Ids = std::vector<std::int32_t>;

/// Each token is its own position.
TokenStream counting(std::int32_t size) {
  Ids ids(size);
  std::iota(ids.begin(), ids.end(), 0);
  return TokenStream(std::move(ids));
}

std::vector<std::int64_t> starts(const TrainingWindows& windows, std::int64_t epoch) {
  std::vector<std::int64_t> all;
  all.reserve(windows.per_epoch());
  for (std::int64_t i = 0; i < windows.per_epoch(); ++i) {
    all.push_back(windows.start(epoch * windows.per_epoch() + i));
  }
  return all;
}

TEST(TokenStream, ReadsAcrossFilesAndSlices) {
  const test::Workspace folder;
  const TokenFile first(folder.token_file("a.bin", {1, 2, 3})[0]);
  const TokenFile second(folder.token_file("b.bin", {70000, 5})[0]);
  const TokenStream tokens({first, second, first});
  EXPECT_EQ(tokens.read(2, 5), (Ids{3, 70000, 5, 1, 2}));
  EXPECT_EQ(tokens.slice(1, 7).slice(2, 5).read(1, 2), (Ids{5, 1}));
  EXPECT_TRUE(
      test::fails([&] { (void)tokens.slice(0, 4).read(2, 3); }, ErrorKind::InvalidArgument));
}

TEST(TrainingWindows, FirstEpochVisitsEveryWindowOnce) {
  for (const std::int32_t count : {1, 2, 3, 16, 17, 1000}) {
    std::vector<std::int64_t> seen = starts(TrainingWindows(counting(count * 8 + 3), 8, 5), 0);
    std::ranges::sort(seen);
    ASSERT_EQ(std::ssize(seen), count);
    for (std::int32_t i = 0; i < count; ++i) ASSERT_EQ(seen[i], i * 8);
  }
}

TEST(TrainingWindows, OrderDependsOnTheSeedAndIsWellMixed) {
  const std::vector<std::int64_t> order = starts(TrainingWindows(counting(8001), 8, 1), 0);
  EXPECT_EQ(order, starts(TrainingWindows(counting(8001), 8, 1), 0));
  EXPECT_NE(order, starts(TrainingWindows(counting(8001), 8, (1ULL << 32U) + 1), 0));
  // A random order of n rises (n - 1) / 2 times, with a deviation of sqrt((n + 1) / 12) = 9.
  int rises = 0;
  for (std::size_t i = 1; i < order.size(); ++i) rises += order[i] > order[i - 1] ? 1 : 0;
  EXPECT_NEAR(rises, 499.5, 40);
}

TEST(TrainingWindows, LaterEpochsStartAnywhereAndRepeatNoWindow) {
  const TrainingWindows windows(counting(100), 8, 0);
  std::set<std::int64_t> seen;
  for (std::int64_t epoch = 0; epoch < 100; ++epoch) {
    const std::vector<std::int64_t> one = starts(windows, epoch);
    EXPECT_EQ(std::set(one.begin(), one.end()).size(), 12U);
    seen.insert(one.begin(), one.end());
  }
  EXPECT_EQ(seen.size(), 92U);
  EXPECT_EQ(*seen.rbegin(), 91);
}

TEST(TrainingWindows, TargetsFollowTheirIds) {
  const TrainingWindows windows(counting(50), 4, 0);
  const Batch batch = windows.batch(3, 5);
  for (std::int64_t i = 0; i < 20; ++i) {
    EXPECT_EQ(batch.ids[i], windows.start(10 + i / 4) + i % 4);
    EXPECT_EQ(batch.targets[i], batch.ids[i] + 1);
  }
}

TEST(ValidationWindows, PredictEveryTokenOnce) {
  const Batch batch = validation_windows(counting(7), 4);
  EXPECT_EQ(batch.ids, (Ids{0, 1, 2, 3, 4, 5, 0, 0}));
  EXPECT_EQ(batch.targets, (Ids{1, 2, 3, 4, 5, 6, -1, -1}));
  EXPECT_EQ(validation_windows(TokenStream(), 4).rows, 0);
}

TEST(ValidationWindows, AreSpreadEvenlyBeyondTheCap) {
  EXPECT_EQ(validation_windows(counting(25), 2, 6).ids, (Ids{0, 1, 8, 9, 16, 17}));
}

TEST(ValidationWindows, CoverATenthOfTinyShakespeare) {
  const Batch batch = validation_windows(counting(111540), 256);
  EXPECT_EQ(std::ssize(batch.targets) - std::ranges::count(batch.targets, -1), 111539);
}

}  // namespace
}  // namespace weft::data
