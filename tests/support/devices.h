#pragma once

#include <gtest/gtest.h>
#include <weft/tensor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::test {

inline constexpr std::int64_t kTinyBindingBytes = 8192;

/// One of the devices below, opened once per process. Its temporaries are filled with NaN before
/// each run, so a kernel that reads what nobody wrote shows.
///
///     cpu
///     webgpu       with all that the adapter offers
///     baseline     webgpu with WebGPU's default limits and no optional feature
///     tiny_limits  baseline with `kTinyBindingBytes` to a buffer and 5 workgroups to a grid axis
///     vulkan
///     DRIVER_by_M  takes the method M, such as int8 or matrix_f16_sums, wherever it applies
///     composites   the cpu, with each op that has a composite replaced by it; in no list below
[[nodiscard]] const Device& device(std::string_view name = "cpu");

/// The names of the devices that this build has drivers for.
[[nodiscard]] std::vector<std::string> all_devices();
/// Those but "cpu".
[[nodiscard]] std::vector<std::string> gpu_devices();
/// One for each driver and each method that multiplies in bytes, or else that has short sums.
[[nodiscard]] std::vector<std::string> rounding_devices(bool in_bytes);
/// All but "tiny_limits", which only the smallest tensors fit.
[[nodiscard]] std::vector<std::string> full_size_devices();

/// A suite whose tests run once per device:
///
///     using Norms = DeviceTest;
///     TEST_P(Norms, HaveUnitVariance) { ... device() ... }
///     INSTANTIATE_TEST_SUITE_P(, Norms, testing::ValuesIn(all_devices()), device_name);
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] static const Device& device() { return test::device(GetParam()); }
};

/// Ends a test's name with its device's.
[[nodiscard]] std::string device_name(const testing::TestParamInfo<std::string>& info);

/// Uniform in [low, high), and the same on every platform.
[[nodiscard]] std::vector<float> random_values(std::int64_t count, std::uint32_t seed,
                                               float low = -1, float high = 1);
/// An f32 tensor of `random_values`.
[[nodiscard]] Tensor random_tensor(const Shape& shape, std::uint32_t seed, const Device& device,
                                   float low = -1, float high = 1);
/// An i32 tensor, uniform from 0 to `limit` - 1.
[[nodiscard]] Tensor random_ids(const Shape& shape, std::int32_t limit, std::uint32_t seed,
                                const Device& device);

/// Succeeds if each element is within `tolerance` · max(1, |expected|) of the expected one. An
/// infinity must be met exactly, and a NaN by a NaN. Two tensors must also have one shape.
[[nodiscard]] testing::AssertionResult all_close(const Tensor& actual, const Tensor& expected,
                                                 double tolerance = 1e-4);
[[nodiscard]] testing::AssertionResult all_close(const Tensor& actual,
                                                 const std::vector<double>& expected,
                                                 double tolerance = 1e-4);
/// The same with the largest error that each element may have.
[[nodiscard]] testing::AssertionResult all_within(const Tensor& actual,
                                                  const std::vector<double>& expected,
                                                  const std::vector<double>& bounds);

}  // namespace weft::test
