#include <gtest/gtest.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include "support/devices.h"
#include "support/expect_error.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

/// A function with one temporary of `side` × `side` floats, and a scalar result.
Compiled outer_product_sum(std::int64_t side) {
  return compile([side](const Tensors& x) {
    return Tensors{sum(matmul(broadcast_to(x[0], {side, 1}), broadcast_to(x[0], {1, side})))};
  });
}

TEST(Workspace, IsSharedByProgramsAndShrinksWithThem) {
  const SpyDevice spy;
  const Tensors one{tensor({1.0F}, {}, spy.device())};
  const auto kibibytes = [&] { return spy.device().stats().bytes / 1024; };
  const Compiled small = outer_product_sum(32);
  EXPECT_EQ(small(one)[0].item<float>(), 1024);
  EXPECT_EQ(kibibytes(), 4U);
  {
    const Compiled large = outer_product_sum(64);
    EXPECT_EQ(large(one)[0].item<float>(), 4096);
    EXPECT_EQ(small(one)[0].item<float>(), 1024);
    EXPECT_EQ(kibibytes(), 16U);
  }
  EXPECT_EQ(small(one)[0].item<float>(), 1024);
  EXPECT_EQ(kibibytes(), 4U);
}

TEST(Evaluation, ReusesItsProgramAndHoldsNoBuffer) {
  SpyDevice spy;
  const auto total = [&](float value) {
    const Tensor x = tensor({value, value}, {2, 1}, spy.device());
    return sum(matmul(x, transpose(x))).item<float>();
  };
  EXPECT_EQ(total(1), 4);
  EXPECT_FALSE(spy.take_tasks().empty());
  EXPECT_EQ(total(2), 16);
  EXPECT_TRUE(spy.take_tasks().empty());
  EXPECT_EQ(spy.device().stats().bytes, 0U);
}

TEST(Evaluation, TellsCloseConstantsApart) {
  const Tensor one = tensor(std::vector{1.0}, {}, device());
  EXPECT_EQ((one * 2).item<double>(), 2);
  EXPECT_EQ((one * 2.000000001).item<double>(), 2.000000001);
}

TEST(Evaluation, FreesWhatAResultWasComputedFrom) {
  const SpyDevice spy;
  Tensor x = random_tensor({1, 2, 1, 4}, 1, spy.device());
  for (int i = 0; i < 5; ++i) {
    x = attention(x, x, x);
    evaluate({x});
  }
  EXPECT_EQ(spy.device().stats().bytes, 32U);
}

TEST(Budget, NamesBothAmountsAndLeavesTheDeviceUsable) {
  const SpyDevice spy({.memory_budget = 1U << 20U});
  EXPECT_EQ(spy.device().memory_limit(), 1U << 20U);
  const Tensors one{tensor({1.0F}, {}, spy.device())};
  const Compiled small = outer_product_sum(32);
  const Compiled large = outer_product_sum(1024);
  EXPECT_TRUE(
      fails([&] { large(one); }, ErrorKind::OutOfMemory, {"needs 4.0 MiB", "only 1.0 MiB"}));
  EXPECT_EQ(small(one)[0].item<float>(), 1024);
  EXPECT_TRUE(fails([&] { large(one); }, ErrorKind::OutOfMemory));
  EXPECT_EQ(small(one)[0].item<float>(), 1024);
  EXPECT_TRUE(fails([&] { evaluate({random_tensor({1 << 19}, 1, spy.device())}); },
                    ErrorKind::OutOfMemory));
  EXPECT_TRUE(fails([&] { evaluate({arange(1 << 19, DType::F32, spy.device())}); },
                    ErrorKind::OutOfMemory));
  EXPECT_LE(spy.device().stats().peak_bytes, 1U << 20U);
}

TEST(Budget, LeavesVariablesUnchangedByAFailedCall) {
  const SpyDevice spy({.memory_budget = 1U << 16U});
  const Variable count(tensor({1.0F}, {}, spy.device()));
  const Compiled step = compile([&](const Tensors&) {
    count.assign(count.value() + 1);
    return outer_product_sum(1024)({count.value()});
  });
  EXPECT_TRUE(fails([&] { step(); }, ErrorKind::OutOfMemory));
  EXPECT_EQ(count.value().item<float>(), 1);
}

TEST(Profile, AddsUpTheCallsOfEachKernel) {
  const Device cpu = Device::open("cpu", {.threads = 1});
  const Tensor x = random_tensor({8, 8}, 1, cpu);
  cpu.start_profile();
  for (int i = 0; i < 3; ++i) evaluate({matmul(x, x)});
  const std::vector<KernelProfile> kernels = cpu.stop_profile();
  ASSERT_EQ(kernels.size(), 1U);
  EXPECT_EQ(kernels[0].calls, 3U);
  EXPECT_EQ(kernels[0].flops, 3 * 2 * 8 * 8 * 8);
  EXPECT_TRUE(cpu.stop_profile().empty());
}

}  // namespace
}  // namespace weft::test
