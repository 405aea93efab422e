#include "base/overflow.h"

#include <gtest/gtest.h>

namespace weft::test {
namespace {

constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();

TEST(Overflow, SumsAndDifferencesReachBothEndsAndNoFurther) {
  EXPECT_EQ(exact_sum(kMost - 1, 1), kMost);
  EXPECT_EQ(exact_sum(kLeast, kMost), -1);
  EXPECT_EQ(exact_difference(-1, kMost), kLeast);
  EXPECT_EQ(exact_difference(-1, kLeast), kMost);
  EXPECT_FALSE(exact_sum(kMost, 1));
  EXPECT_FALSE(exact_sum(kLeast, -1));
  EXPECT_FALSE(exact_difference(0, kLeast));
  EXPECT_FALSE(exact_difference(kLeast, 1));
}

TEST(Overflow, SoDoProducts) {
  constexpr std::int64_t kRoot = 3'037'000'499;  // The floor of the root of 2⁶³.
  EXPECT_EQ(exact_product(kRoot, -kRoot), -9'223'372'030'926'249'001);
  EXPECT_EQ(exact_product(kLeast / 2, 2), kLeast);
  EXPECT_EQ(exact_product(kMost, -1), -kMost);
  EXPECT_EQ(exact_product(kLeast, 0), 0);
  EXPECT_FALSE(exact_product(kRoot + 1, kRoot + 1));
  EXPECT_FALSE(exact_product(kLeast / 2, -2));
  EXPECT_FALSE(exact_product(kLeast, -1));
  EXPECT_FALSE(exact_product(-1, kLeast));
  EXPECT_FALSE(exact_product(std::int64_t{1} << 32U, std::int64_t{1} << 32U));
}

}  // namespace
}  // namespace weft::test
