#include "compiler/memory_plan.h"

#include <gtest/gtest.h>

#include "base/arithmetic.h"

namespace weft::compiler {
namespace {

using Bytes = std::vector<std::uint64_t>;

TEST(MemoryPlan, AlternatesTwoBuffersAlongAChain) {
  const MemoryPlan plan = plan_memory({{8, 0, 1}, {32, 1, 2}, {16, 2, 3}, {4, 3, 4}});
  EXPECT_EQ(plan.buffer_bytes, (Bytes{32, 16}));
  EXPECT_EQ(plan.buffer_of, (std::vector{1, 0, 1, 0}));
}

TEST(MemoryPlan, NeverSharesABufferBetweenLivingTemporaries) {
  auto random = [counter = 0U]() mutable { return hash(1U, counter++); };
  std::vector<Lifetime> lives(200);
  for (Lifetime& life : lives) {
    life = {1 + random() % 1000, static_cast<int>(random() % 100)};
    life.last = life.first + static_cast<int>(random() % 10);
  }
  const MemoryPlan plan = plan_memory(lives);
  EXPECT_LT(plan.buffer_bytes.size(), 40U);
  for (std::size_t a = 0; a < lives.size(); ++a) {
    EXPECT_GE(plan.buffer_bytes[plan.buffer_of[a]], lives[a].bytes);
    for (std::size_t b = 0; b < a; ++b) {
      const bool overlap = lives[a].first <= lives[b].last && lives[b].first <= lives[a].last;
      EXPECT_FALSE(overlap && plan.buffer_of[a] == plan.buffer_of[b]);
    }
  }
}

}  // namespace
}  // namespace weft::compiler
