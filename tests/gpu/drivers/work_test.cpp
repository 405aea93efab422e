#include <weft/error.h>

#include <deque>
#include <numeric>

#include "gpu/drivers/fixture.h"

namespace weft::gpu::test {
namespace {

using Work = DriverTest;

TEST_P(Work, TakesEffectInTheOrderOfTheCallsInOneSubmission) {
  const auto x = upload({1, 2});
  const auto y = upload({0, 0});
  const auto add = record({map("y[i] + x[i]", *x, *y, 2)});
  driver().run(*add);
  const auto first = driver().read({y.get(), 0, 8});
  write(*x, {10, 20});
  driver().run(*add);
  write(*x, {100}, 4);
  driver().run(*add);
  driver().copy({y.get(), 4, 4}, *x, 0);
  write(*y, {7});
  const auto last_x = driver().read({x.get(), 0, 8});

  EXPECT_EQ(download(*y, 2), (Words{7, 122}));
  EXPECT_EQ(finish(*last_x, 2), (Words{122, 100}));
  EXPECT_EQ(finish(*first, 2), (Words{1, 2}));
  EXPECT_EQ(driver().stats().submissions, 1);
}

TEST_P(Work, EachDispatchSeesThoseBeforeIt) {
  const auto a = upload({1});
  const auto b = upload({0});
  const auto c = upload({0});
  driver().run(*record({
      map("x[i] + 1u", *a, *b, 1),    // b = 2
      map("x[i] * 10u", *b, *c, 1),   // c = 20: a read after a write
      map("x[i] + 4u", *a, *b, 1),    // b = 5: a write after a read
      map("y[i] + x[i]", *c, *b, 1),  // b = 25: a write after a write
  }));
  EXPECT_EQ(download(*b, 1), Words{25});
  EXPECT_EQ(download(*c, 1), Words{20});
}

TEST_P(Work, BindsPartsOfABuffer) {
  Words counting(128);
  std::iota(counting.begin(), counting.end(), 0);
  const auto x = upload(counting);
  const auto y = upload(Words(128, 9));
  driver().run(*record({map("x[i]", *x, *y, 2, 256, 0), map("x[i]", *x, *y, 2, 0, 256)}));
  EXPECT_EQ(download(*y, 3), (Words{64, 65, 9}));
  EXPECT_EQ(download(*y, 4, 252), (Words{9, 0, 1, 9}));
}

TEST_P(Work, CopiesWithinOneBuffer) {
  const auto x = upload({1, 2, 3, 4});
  driver().copy({x.get(), 0, 12}, *x, 4);
  EXPECT_EQ(download(*x, 4), (Words{1, 1, 2, 3}));
}

TEST_P(Work, NothingToDoSubmitsNothing) {
  const auto empty = upload({});
  driver().copy({empty.get(), 0, 0}, *empty, 0);
  driver().run(*record({}));
  EXPECT_EQ(download(*empty, 0), Words{});
  EXPECT_TRUE(driver().run_timed(*record({})).empty());
  driver().wait();
  EXPECT_EQ(driver().stats().submissions, 0);
}

TEST_P(Work, ASteadyLoopCreatesNothingAndSubmitsOncePerStep) {
  constexpr std::uint32_t kSteps = 150;
  constexpr std::uint32_t kLate = 40;  // More than the driver keeps in flight.
  const auto x = upload({0});
  const auto sum = upload({0});
  const auto add = record({map("y[i] + x[i]", *x, *sum, 1)});
  std::deque<std::unique_ptr<Readback>> pending;
  std::uint64_t objects = 0;
  for (std::uint32_t step = 0; step < kSteps; ++step) {
    write(*x, {step});
    driver().run(*add);
    pending.push_back(driver().read({sum.get(), 0, 4}));
    driver().submit();
    if (step == kLate) objects = driver().stats().objects;
    if (step < kLate) continue;
    const std::uint32_t n = step - kLate;
    ASSERT_EQ(finish(*pending.front(), 1), Words{n * (n + 1) / 2});
    pending.pop_front();
  }
  EXPECT_EQ(driver().stats().objects, objects);
  EXPECT_EQ(driver().stats().submissions, kSteps);
}

TEST_P(Work, FinishingAReadbackLeavesLaterWorkGathered) {
  const auto x = upload({1});
  const auto early = driver().read({x.get(), 0, 4});
  driver().submit();
  write(*x, {2});
  EXPECT_EQ(finish(*early, 1), Words{1});
  EXPECT_EQ(driver().stats().submissions, 1);
}

TEST_P(Work, ADroppedReadbackIsReused) {
  const auto x = upload({1, 2});
  driver().read({x.get(), 0, 4}).reset();
  const std::uint64_t objects = driver().stats().objects;
  EXPECT_EQ(download(*x, 1, 4), Words{2});
  EXPECT_EQ(driver().stats().objects, objects);
}

TEST_P(Work, ObjectsMayBeDroppedWhileWorkUsesThem) {
  const auto y = upload({0});
  for (const bool submitted : {false, true}) {
    const auto x = upload({21});
    const auto pipeline = driver().compile(map_shader("y[i] + x[i]"));
    const auto recording = record({{pipeline.get(), {{x.get(), 0, 4}, {y.get(), 0, 4}}}});
    driver().run(*recording);
    if (submitted) driver().submit();
  }
  EXPECT_EQ(download(*y, 1), Words{42});
}

TEST_P(Work, MovesMoreThanItStagesAtOnce) {
  Words words((41U << 20U) / 4 + 3);
  std::iota(words.begin(), words.end(), 1);
  const auto small = upload({5});  // So that later chunks straddle the end of the staging memory.
  const auto before = driver().read({small.get(), 0, 4});
  const auto large = upload(words);
  EXPECT_GT(driver().stats().submissions, 1);
  EXPECT_TRUE(download(*large, words.size()) == words);
  EXPECT_EQ(finish(*before, 1), Words{5});
}

void expect_timed_once(Rig& rig, std::size_t dispatches) {
  const auto x = rig.upload(Words(64, 1));
  const auto y = rig.upload(Words(64, 0));
  const auto recording = rig.record(std::vector(dispatches, rig.map("y[i] + x[i]", *x, *y, 64)));
  const std::vector<double> seconds = rig.driver().run_timed(*recording);
  EXPECT_EQ(seconds.size(), dispatches);
  EXPECT_GT(std::accumulate(seconds.begin(), seconds.end(), 0.0), 0.0);
  EXPECT_EQ(rig.download(*y, 64), Words(64, dispatches));
}

TEST_P(Work, TimesMoreDispatchesThanOneQuerySetHolds) {
  ASSERT_TRUE(driver().capabilities().timestamps);
  expect_timed_once(*this, 2050);
}

TEST_P(Work, TimesByTheHostWithoutTimestamps) {
  Rig baseline(GetParam(), {.baseline = true});
  expect_timed_once(baseline, 3);
}

TEST_P(Work, SubgroupsHaveTheReportedSizeAndConsecutiveThreads) {
  const char* source = speaks_wgsl() ? R"(
@group(0) @binding(0) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(128)
fn main(@builtin(local_invocation_index) i: u32) { y[i] = subgroupAdd(i); }
)"
                                     : R"(#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(set = 0, binding = 0) buffer Y { uint y[]; };
layout(local_size_x = 128) in;
void main() { y[gl_LocalInvocationIndex] = subgroupAdd(gl_LocalInvocationIndex); }
)";
  const Shader shader{"sum", source, {true}, /*uses_subgroups=*/true};
  const auto lanes = static_cast<std::uint32_t>(driver().capabilities().subgroup_size);
  if (lanes == 0) {
    EXPECT_THROW(driver().compile(shader).reset(), Error);
    return;
  }
  const auto y = driver().allocate(512);
  const auto pipeline = driver().compile(shader);
  driver().run(*record({{pipeline.get(), {{y.get(), 0, 512}}}}));
  const Words sums = download(*y, 128);
  for (std::uint32_t i = 0; i < 128; ++i) {
    ASSERT_EQ(sums[i], i / lanes * lanes * lanes + lanes * (lanes - 1) / 2) << "thread " << i;
  }
}

TEST_P(Work, WritesSingleHalvesWhereItSaysSo) {
  const char* source = speaks_wgsl() ? R"(enable f16;
@group(0) @binding(0) var<storage, read_write> y: array<f16>;
@compute @workgroup_size(1)
fn main() { y[1] = y[0] + y[0]; }
)"
                                     : R"(#version 450
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
layout(set = 0, binding = 0) buffer Y { float16_t y[]; };
layout(local_size_x = 1) in;
void main() { y[1] = y[0] + y[0]; }
)";
  ASSERT_TRUE(driver().capabilities().f16);
  const auto y = upload({0x3C00});  // 1, then 0.
  const auto pipeline = driver().compile({"double", source, {true}});
  driver().run(*record({{pipeline.get(), {{y.get(), 0, 4}}}}));
  EXPECT_EQ(download(*y, 1), Words{0x40003C00});
}

WEFT_ON_EACH_DRIVER(Work);

}  // namespace
}  // namespace weft::gpu::test
