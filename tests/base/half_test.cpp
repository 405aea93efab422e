#include "base/half.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "support/simd_test.h"

namespace weft {
namespace {

constexpr std::uint16_t kF16Infinity = 0x7C00;

/// IEEE 754's definition of a positive, finite binary16.
float f16_by_definition(int bits) {
  const int exponent = bits >> 10;
  const auto fraction = static_cast<float>(bits & 1023);
  return exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
}

using Half = test::SimdTest;

TEST_P(Half, EveryF16WidensExactlyAndNarrowsBack) {
  std::vector<std::uint16_t> bits(kF16Infinity - 1);
  std::iota(bits.begin(), bits.end(), 1);
  std::vector<float> values(bits.size());
  f16_to_f32(bits, values);
  for (std::size_t i = 0; i < bits.size(); ++i) ASSERT_EQ(values[i], f16_by_definition(bits[i]));

  std::vector<std::uint16_t> narrowed(bits.size());
  f32_to_f16(values, narrowed);
  EXPECT_EQ(narrowed, bits);
}

TEST_P(Half, F16RoundsToNearestAndTiesToEven) {
  for (int below = 0; below < kF16Infinity; ++below) {
    const float middle = (f16_by_definition(below) + f16_by_definition(below + 1)) / 2;
    ASSERT_EQ(f32_to_f16(std::nextafter(middle, 0.0F)), below);
    ASSERT_EQ(f32_to_f16(middle), below + below % 2);
    ASSERT_EQ(f32_to_f16(-std::nextafter(middle, INFINITY)), 0x8000 + below + 1);
  }
}

TEST_P(Half, F16KeepsWhatIsNotFinite) {
  EXPECT_EQ(f32_to_f16(70000), kF16Infinity);
  EXPECT_EQ(f32_to_f16(-INFINITY), 0x8000 + kF16Infinity);
  EXPECT_EQ(f16_to_f32(kF16Infinity), INFINITY);
  EXPECT_TRUE(std::isnan(f16_to_f32(f32_to_f16(NAN))));
}

TEST_P(Half, Bf16IsTheUpperHalfOfAnF32) {
  const std::vector<std::uint16_t> bits{0x3F80, 0xC049, 0x4780};
  std::vector<float> values(3);
  bf16_to_f32(bits, values);
  EXPECT_EQ(values, (std::vector<float>{1, -3.140625F, 65536}));
  EXPECT_EQ(bf16_to_f32(0xC049), -3.140625F);

  std::vector<std::uint16_t> narrowed(3);
  f32_to_bf16(std::vector<float>{1 + 0x1p-8F, 1 + 0x3p-8F, 0x1.FFp127F}, narrowed);
  EXPECT_EQ(narrowed, (std::vector<std::uint16_t>{0x3F80, 0x3F82, 0x7F80}));
  EXPECT_TRUE(std::isnan(bf16_to_f32(f32_to_bf16(std::bit_cast<float>(0x7F800001U)))));
}

INSTANTIATE_TEST_SUITE_P(, Half, test::simd_targets(), test::simd_target_name);

}  // namespace
}  // namespace weft
