// A system resets a GPU that takes too long over one submission.

#include <gmock/gmock.h>
#include <weft/ops.h>

#include "gpu/driver_devices.h"
#include "gpu/watched_device.h"

namespace weft::test {
namespace {

using testing::Each;
using testing::Le;
using testing::SizeIs;

constexpr std::int64_t kSide = 256;
constexpr double kProductFlops = 2.0 * kSide * kSide * kSide;

/// x times the same matrix, several times over.
Tensor products(const Device& device, std::int64_t rows, int count) {
  const Tensor matrix = random_tensor({kSide, kSide}, 1, device, -0.1F, 0.1F);
  Tensor x = random_tensor({rows, kSide}, 2, device);
  for (int i = 0; i < count; ++i) x = matmul(x, matrix);
  return x;
}

class Watchdog : public DeviceTest {
 protected:
  static WatchedDevice open(double submission_work) {
    return WatchedDevice(GetParam(), {.edit_backend = [=](gpu::BackendOptions& backend) {
                           backend.capabilities.submission_work = submission_work;
                         }});
  }
};

TEST_P(Watchdog, AProgramIsSubmittedInPartsThatTheGpuFinishesInTime) {
  WatchedDevice slow = open(4 * kProductFlops);
  EXPECT_TRUE(all_close(products(slow.device(), kSide, 9), products(test::device(), kSide, 9)));
  const auto submissions = slow.take_submissions("gemm");
  EXPECT_GE(submissions.size(), 3);
  EXPECT_THAT(submissions, Each(SizeIs(Le(4))));

  WatchedDevice fast = open(100 * kProductFlops);
  evaluate({products(fast.device(), kSide, 9)});
  EXPECT_THAT(fast.take_submissions("gemm"), SizeIs(1));
}

TEST_P(Watchdog, ADispatchThatIsTooLongIsCut) {
  WatchedDevice slow = open(kProductFlops);
  EXPECT_TRUE(
      all_close(products(slow.device(), 6 * kSide, 1), products(test::device(), 6 * kSide, 1)));
  const auto submissions = slow.take_submissions("gemm");
  EXPECT_GE(submissions.size(), 3);
  EXPECT_THAT(submissions, Each(SizeIs(1)));
}

INSTANTIATE_TEST_SUITE_P(, Watchdog, testing::ValuesIn(driver_devices()), device_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Watchdog);

}  // namespace
}  // namespace weft::test
