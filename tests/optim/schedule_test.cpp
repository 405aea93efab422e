#include <gtest/gtest.h>
#include <weft/optim.h>

#include <numbers>

namespace weft::optim {
namespace {

Schedule schedule(Schedule::Kind kind) {
  return {.kind = kind, .rate = 10, .min_rate = 2, .warmup = 20, .steps = 100};
}

TEST(Schedule, WarmsUpFromTheFirstStep) {
  for (const auto kind : {Schedule::Kind::Cosine, Schedule::Kind::Constant, Schedule::Kind::Wsd}) {
    EXPECT_DOUBLE_EQ(schedule(kind).at(1), 0.5);
    EXPECT_DOUBLE_EQ(schedule(kind).at(20), 10);
  }
}

TEST(Schedule, CosineFallsToTheMinimumAndStays) {
  const Schedule cosine = schedule(Schedule::Kind::Cosine);
  EXPECT_DOUBLE_EQ(cosine.at(40), 6 + 2 * std::numbers::sqrt2);
  EXPECT_DOUBLE_EQ(cosine.at(60), 6);
  EXPECT_DOUBLE_EQ(cosine.at(100), 2);
  EXPECT_DOUBLE_EQ(cosine.at(150), 2);
}

TEST(Schedule, ConstantStays) { EXPECT_EQ(schedule(Schedule::Kind::Constant).at(100), 10); }

TEST(Schedule, WsdFallsOverTheLastFifth) {
  const Schedule wsd = schedule(Schedule::Kind::Wsd);
  EXPECT_DOUBLE_EQ(wsd.at(80), 10);
  EXPECT_DOUBLE_EQ(wsd.at(85), 8);
  EXPECT_DOUBLE_EQ(wsd.at(100), 2);
}

TEST(Schedule, AWarmUpMayOutlastTheRun) {
  EXPECT_DOUBLE_EQ((Schedule{.rate = 10, .warmup = 100, .steps = 10}.at(10)), 1);
}

}  // namespace
}  // namespace weft::optim
