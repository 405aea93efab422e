#include "cpu/memory.h"

#include <gtest/gtest.h>

#include <vector>

#include "base/arithmetic.h"
#include "support/expect_error.h"

namespace weft::cpu {
namespace {

TEST(Allocation, NeverOverlapsAnother) {
  // Enough to fill several shared chunks, with sizes on both sides of those that share.
  std::vector<Allocation> held(64);
  for (std::uint32_t turn = 0; turn < 2000; ++turn) {
    Allocation& chosen = held[hash(1U, turn) % held.size()];
    const std::uint64_t bytes = hash(2U, turn) % (turn % 3 == 0 ? 50'000 : 5'000'000);
    chosen = Allocation(bytes);
    ASSERT_EQ(chosen.bytes(), bytes);
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(chosen.data()) % 64, 0);
    for (const Allocation& other : held) {
      ASSERT_TRUE(&other == &chosen || other.data() + other.bytes() <= chosen.data() ||
                  chosen.data() + bytes <= other.data());
    }
  }
}

TEST(Allocation, TooLargeIsRefused) {
  EXPECT_TRUE(test::fails([] { return Allocation(std::uint64_t{1} << 63U); },
                          ErrorKind::OutOfMemory, {"smaller"}));
}

}  // namespace
}  // namespace weft::cpu
