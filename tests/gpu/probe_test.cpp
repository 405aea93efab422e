// GPUs that differ from what their driver says, or from what most do.

#include "gpu/kernels/probe.h"

#include <weft/ops.h>
#include <weft/quantized.h>

#include <bit>
#include <cmath>

#include "api/open.h"
#include "gpu/driver_devices.h"

namespace weft::test {
namespace {

using Probe = DeviceTest;

TEST(Findings, OneStrayThreadIsEnough) {
  const auto with_stray = [](std::int64_t place) {
    std::vector<float> found(gpu::kProbeRows * gpu::kProbeThreads, 1);
    found[place] = 0;
    return gpu::confirmed({.subgroup_size = 32}, found);
  };
  EXPECT_EQ(with_stray(255).subgroup_size, 0);
  EXPECT_FALSE(with_stray(255).truncates_halves);
  EXPECT_EQ(with_stray(256).subgroup_size, 32);
  EXPECT_TRUE(with_stray(256).truncates_halves);
  EXPECT_FALSE(with_stray(256).flushes_halves);
  EXPECT_TRUE(with_stray(512).flushes_halves);
}

TEST_P(Probe, SubgroupsThatAreNarrowerThanClaimedAreNotUsed) {
  const Device boastful = api::open_device(GetParam(), {.edit_capabilities = [](auto& claimed) {
                                             if (claimed.subgroup_size > 0)
                                               claimed.subgroup_size = 128;
                                           }});
  EXPECT_EQ(sum(arange(1000, DType::F32, boastful)).item<float>(), 499500);
}

TEST_P(Probe, SubgroupsThatWorkAreKept) {
  const Precision before = api::open_device(GetParam()).fastest_precision();
  EXPECT_EQ(sum(arange(1000, DType::F32, device())).item<float>(), 499500);
  EXPECT_EQ(device().fastest_precision(), before) << "matrix units need subgroups";
}

TEST_P(Probe, HalvesAreRoundedByHandWherePackingTruncates) {
  const Device truncating = api::open_device(
      GetParam(), {.edit_capabilities = [](auto& claimed) { claimed.truncates_halves = true; }});
  // Ties that go down and up, and their neighbours, from below the least half to above the largest.
  std::vector<float> values{0, HUGE_VALF, std::bit_cast<float>(0x7FFFFFFFU), 3.4028234e38F};
  for (int power = -27; power <= 16; ++power) {
    for (const float digits :
         {1.0F, 1.25F, 1.5F, 1.75F, 1 + 0x1p-11F, 1 + 0x3p-11F, 2 - 0x1p-11F}) {
      const float x = std::ldexp(digits, power);
      values.insert(values.end(), {x, -x, std::nextafter(x, 0.0F), std::nextafter(x, HUGE_VALF)});
    }
  }
  const auto narrowed = [&](const Device& on) {
    return cast(tensor(values, {std::ssize(values)}, on), DType::F16);
  };
  EXPECT_TRUE(all_close(narrowed(truncating), narrowed(test::device()), 0));
}

// Q6_K's scales are often this small.
TEST_P(Probe, SubnormalHalvesAreWidenedByHandWhereUnpackingFlushes) {
  const Device flushing = api::open_device(
      GetParam(), {.edit_capabilities = [](auto& claimed) { claimed.flushes_halves = true; }});
  const std::vector<double> values{0, 0x1p-24, -0x3p-24, 0x3FFp-24, 0x1p-14, -1.5, 65504, HUGE_VAL};
  const std::vector<std::uint16_t> bits{0, 1, 0x8003, 0x3FF, 0x400, 0xBE00, 0x7BFF, 0x7C00};
  const Tensor halves = from_bytes(std::as_bytes(std::span(bits)), {8}, DType::F16, flushing);
  EXPECT_TRUE(all_close(cast(halves, DType::F32), values, 0));

  const auto decoded = [](const Device& on) {
    return dequantize(quantize(random_tensor({3, 256}, 1, on, -0.02F, 0.02F), BlockType::Q6_K));
  };
  EXPECT_TRUE(all_close(decoded(flushing), decoded(test::device()), 1e-8));
}

INSTANTIATE_TEST_SUITE_P(, Probe, testing::ValuesIn(driver_devices()), device_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Probe);

}  // namespace
}  // namespace weft::test
