// Kernels stay within the threads, shared memory and bindings of any GPU. They are only lowered
// here, which throws if they do not.

#include <weft/ops.h>
#include <weft/transforms.h>

#include "api/open.h"
#include "gpu/driver_devices.h"

namespace weft::test {
namespace {

/// A GPU with WebGPU's default limits, and subgroups of the parameter's size.
class LeastGpu : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (driver_devices().empty()) GTEST_SKIP() << "This build has no GPU driver.";
    open(gpu::Capabilities().binding_bytes);
  }

  void open(std::uint64_t binding_bytes) {
    const auto shrink = [=](gpu::Capabilities& device) {
      device = {
          .language = device.language, .binding_bytes = binding_bytes, .subgroup_size = GetParam()};
    };
    device_ = api::open_device(driver_devices().back(), {.edit_capabilities = shrink});
  }

  void expect_fit(const TensorFunction& function, const std::vector<Shape>& shapes) const {
    Tensors arguments;
    for (const Shape& shape : shapes) arguments.push_back(zeros(shape, DType::F32, *device_));
    EXPECT_NO_THROW(static_cast<void>(compile(function).planned_bytes(arguments)));
  }

 private:
  std::optional<Device> device_;
};

TEST_P(LeastGpu, HoldsProductsOfFewRows) {
  const auto project = [](const Tensors& x) {
    return Tensors{matmul(rms_norm(x[0], x[1]), transpose(x[2]))};
  };
  for (std::int64_t rows = 1; rows <= 8; ++rows) {
    for (const std::int64_t depth : {768, 2048}) {
      for (const std::int64_t columns : {768, 3072}) {
        expect_fit(project, {{rows, depth}, {depth}, {columns, depth}});
      }
    }
  }
}

TEST_P(LeastGpu, HoldsAttentionOfAnyHeadSize) {
  const auto attend = [](const Tensors& x) {
    return grad([](const Tensors& y) { return sum(attention(y[0], y[0], y[0])); }, x);
  };
  for (const std::int64_t size : {80, 256}) expect_fit(attend, {{1, 70, 1, size}});
}

TEST_P(LeastGpu, HoldsMapsThatReadTwoPagesOfATensorAtOnce) {
  open(kTinyBindingBytes);
  const auto add_up = [](const Tensors& all) {
    Tensor total = all[0];
    for (const Tensor& x : all) total += x * transpose(x) + select(flatten(x), 0, 0);
    return Tensors{total};
  };
  expect_fit(add_up, std::vector<Shape>(6, {55, 55}));
}

INSTANTIATE_TEST_SUITE_P(, LeastGpu, testing::Values(0, 4, 128), testing::PrintToStringParamName());

}  // namespace
}  // namespace weft::test
