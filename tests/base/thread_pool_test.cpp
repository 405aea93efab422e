#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <latch>
#include <stdexcept>

#include "support/expect_error.h"

namespace weft {
namespace {

TEST(ThreadPool, RunsEachIterationOnce) {
  ThreadPool pool(3);
  for (int count = 0; count < 200; ++count) {
    std::vector<int> calls(count);
    pool.parallel_for(count, [&](std::int64_t i) { ++calls[i]; });
    ASSERT_EQ(calls, std::vector<int>(count, 1));
  }
}

TEST(ThreadPool, UsesAllItsThreadsAtOnce) {
  ThreadPool pool(4);
  std::latch all_inside(4);
  pool.parallel_for(4, [&](std::int64_t) { all_inside.arrive_and_wait(); });
  EXPECT_TRUE(all_inside.try_wait());
}

TEST(ThreadPool, RunsNestedLoops) {
  ThreadPool pool(2);
  std::atomic<std::int64_t> sum = 0;
  pool.parallel_for(10, [&](std::int64_t tens) {
    pool.parallel_for(10, [&](std::int64_t ones) { sum += 10 * tens + ones; });
  });
  EXPECT_EQ(sum, 4950);
}

TEST(ThreadPool, PassesOnAnExceptionAndKeepsWorking) {
  ThreadPool pool(3);
  const auto failing = [](std::int64_t i) {
    if (i % 7 == 6) throw std::out_of_range("a seventh");
  };
  EXPECT_THROW(pool.parallel_for(100, failing), std::out_of_range);
  std::atomic<int> calls = 0;
  pool.parallel_for(100, [&](std::int64_t) { ++calls; });
  EXPECT_EQ(calls, 100);
}

TEST(ThreadPool, RefusesANegativeSize) {
  EXPECT_TRUE(test::fails([] { ThreadPool pool(-1); }, ErrorKind::InvalidArgument, {"-1"}));
}

}  // namespace
}  // namespace weft
