// Work that is too large for a GPU's memory.

#include <weft/ops.h>
#include <weft/transforms.h>

#include "gpu/driver_devices.h"
#include "ops/variable.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

constexpr std::uint64_t kBudget = 6U << 20U;
/// A matrix has a little over a mebibyte. Smaller tensors wait on the host for their first use.
constexpr std::int64_t kSide = 520;
constexpr std::uint64_t kMatrixBytes = sizeof(float) * kSide * kSide;

Tensors layers(int count, const Device& device) {
  Tensors matrices;
  for (int i = 0; i < count; ++i) {
    matrices.push_back(random_tensor({kSide, kSide}, i, device, -0.07F, 0.07F));
  }
  return matrices;
}

Tensor through(const Tensors& matrices) {
  Tensor x = random_tensor({1, kSide}, 99, matrices[0].device());
  for (const Tensor& matrix : matrices) x = matmul(x, matrix);
  return x;
}

/// It has one temporary, of `side` × `side` floats.
Tensor outer_product_sum(std::int64_t side, const Device& device) {
  const Tensor ones = tensor(std::vector<float>(side, 1), {side, 1}, device);
  return sum(matmul(ones, transpose(ones)));
}

class Overflow : public DeviceTest {
 protected:
  int notices = 0;
  Device small =
      Device::open(GetParam(), {.memory_budget = kBudget, .on_overflow = [this] { ++notices; }});
};

TEST_P(Overflow, WeightsBeyondTheBudgetGoToTheHostWithOneNotice) {
  {
    const Tensors matrices = layers(9, small);
    EXPECT_TRUE(all_close(through(matrices), through(layers(9, test::device()))));
    EXPECT_LE(small.stats().peak_bytes, kBudget);
    EXPECT_EQ(small.stats().overflow_bytes, 4 * kMatrixBytes);
    EXPECT_EQ(notices, 1);
  }
  EXPECT_EQ(small.stats().overflow_bytes, 0);
}

TEST_P(Overflow, WeightsMoveOutForTemporariesAndProgramsFindThemAgain) {
  const Tensors matrices = layers(4, small);
  const Compiled forward = compile([&](const Tensors&) { return Tensors{through(matrices)}; });
  const std::vector<float> before = forward({})[0].to_vector<float>();
  EXPECT_EQ(notices, 0);

  EXPECT_EQ(outer_product_sum(1024, small).item<float>(), 1024 * 1024);
  EXPECT_EQ(small.stats().overflow_bytes, 3 * kMatrixBytes);
  EXPECT_EQ(forward({})[0].to_vector<float>(), before);
  EXPECT_LE(small.stats().peak_bytes, kBudget);
}

// The first matrix is the largest, so the overflow's size shows who went.
TEST_P(Overflow, SparselyReadWeightsGoFirst) {
  const Variable experts(random_tensor({2 * kSide, kSide}, 0, small));
  ops::mark_sparsely_read(experts);
  const Tensors matrices = layers(4, small);
  EXPECT_EQ(small.stats().overflow_bytes, 2 * kMatrixBytes);
}

TEST_P(Overflow, TemporariesThatCanNeverFitMoveNothing) {
  const Tensors matrices = layers(4, small);
  EXPECT_TRUE(fails([&] { evaluate({outer_product_sum(2048, small)}); }, ErrorKind::OutOfMemory,
                    {"16", "available"}));
  EXPECT_EQ(notices, 0);
}

TEST_P(Overflow, NeedsAsking) {
  const Device strict = Device::open(GetParam(), {.memory_budget = kBudget});
  EXPECT_TRUE(fails([&] { layers(9, strict).clear(); }, ErrorKind::OutOfMemory, {"available"}));
}

TEST_P(Overflow, EveryDriverHasALimitByDefault) { EXPECT_GT(device().memory_limit(), kBudget); }

INSTANTIATE_TEST_SUITE_P(, Overflow, testing::ValuesIn(driver_devices()), device_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Overflow);

}  // namespace
}  // namespace weft::test
