// Which hardware a product multiplies with. The op table checks each method's results.

#include <gmock/gmock.h>
#include <weft/ops.h>
#include <weft/quantized.h>

#include "gpu/driver_devices.h"
#include "gpu/watched_device.h"
#include "ops/leeway.h"

namespace weft::test {
namespace {

using gpu::Method;
using testing::Contains;
using testing::EndsWith;
using testing::IsEmpty;

Tensor quantised_product(const Device& device, ops::Leeway leeway) {
  const ops::LeewayScope allowed(leeway);
  const Tensor weights = random_tensor({40, 64}, 1, device, -0.1F, 0.1F);
  return project(random_tensor({12, 64}, 2, device), quantize(weights, BlockType::Q8_0));
}

class Methods : public DeviceTest {
 protected:
  static WatchedDevice open(Method method, const std::string& broken = "") {
    return WatchedDevice(
        GetParam(), {.edit_backend = [=](gpu::BackendOptions& backend) { backend.method = method; },
                     .broken = broken});
  }

  /// The kernels of the tests' own products. Those of the start-up probes have other sizes.
  static WatchedDevice::Names products_of(WatchedDevice& watched) {
    const auto submissions = watched.take_submissions("gemm 12×40×64");
    return submissions.empty() ? WatchedDevice::Names{} : submissions.back();
  }
};

// Lavapipe offers them all, so the op table's devices do not pass by falling back on floats.
TEST_P(Methods, EachIsUsedWhenItIsForced) {
  for (const Method method : gpu::kMethods) {
    if (!needs_leeway(method) || (uses_matrix_unit(method) && GetParam() == "webgpu")) continue;
    WatchedDevice watched = open(method);
    evaluate({quantised_product(watched.device(), ops::Leeway::ShortSums)});
    EXPECT_THAT(products_of(watched), Contains(EndsWith(" " + std::string(name_of(method)))));
  }
}

TEST_P(Methods, NothingIsRoundedWithoutLeeway) {
  WatchedDevice watched = open(Method::Bytes);
  EXPECT_TRUE(all_close(quantised_product(watched.device(), ops::Leeway::None),
                        quantised_product(test::device(), ops::Leeway::None)));
  EXPECT_THAT(watched.take_submissions("int8"), IsEmpty());
}

TEST_P(Methods, OneThatFailsItsProbeIsNotUsed) {
  WatchedDevice watched = open(Method::Bytes, "int8");
  EXPECT_TRUE(all_close(quantised_product(watched.device(), ops::Leeway::Bytes),
                        quantised_product(test::device(), ops::Leeway::None)));
  EXPECT_THAT(products_of(watched), Contains(EndsWith("q8_0")));
}

INSTANTIATE_TEST_SUITE_P(, Methods, testing::ValuesIn(driver_devices()), device_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Methods);

#if WEFT_TEST_VULKAN
TEST(MatrixUnit, ThatMultipliesWronglyIsNotUsed) {
  const auto product = [](const Device& device) {
    const PrecisionScope scope(Precision::Mixed);
    return matmul(random_tensor({32, 32}, 1, device), random_tensor({32, 32}, 2, device));
  };
  // The probe multiplies f16 with both operands along k. This product does not.
  const WatchedDevice watched("vulkan", {.broken = "f16·f16ᵀ"});
  ASSERT_EQ(watched.device().fastest_precision(), Precision::Mixed);
  EXPECT_TRUE(all_close(product(watched.device()), product(device()), 0x1p-10));
  EXPECT_EQ(watched.device().fastest_precision(), Precision::F32);
}
#endif

TEST(TileShapes, NeedNotBeSquareAndTheLargestIsTaken) {
  using gpu::MatrixShape;
  const gpu::Capabilities intel{
      .language = gpu::Language::Glsl,
      .subgroup_size = 16,
      .matrix_shapes = {{8, 8, 16}, {8, 16, 16}, {8, 16, 32, gpu::TileKind::Bytes}}};
  EXPECT_EQ(tile_shape(intel), (MatrixShape{8, 16, 16}));
  EXPECT_EQ(tile_shape(intel, Method::ByteTiles), intel.matrix_shapes.back());
  EXPECT_FALSE(offers(intel, Method::ShortTiles));
}

}  // namespace
}  // namespace weft::test
