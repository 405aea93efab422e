#include "ops/table.h"

#include <weft/io.h>

#include <algorithm>
#include <cmath>

#include "base/environment.h"
#include "base/fail.h"
#include "base/file.h"
#include "support/devices.h"
#include "support/simd_test.h"

namespace weft::test {
namespace {

/// The relative error of one rounding to f16.
constexpr double kHalfRoundoff = 0x1p-11;

struct Results {
  Tensors outputs;
  Tensors gradients;
};

/// The outputs are evaluated alone, as in inference, where kernels save nothing for later.
Results compute(const Case& op, const Device& device, bool wide = false) {
  const Tensors arguments = op.arguments(device, wide);
  Results results{op.outputs(arguments), op.has_gradient ? op.gradients(arguments) : Tensors{}};
  evaluate(results.outputs);
  evaluate(results.gradients);
  return results;
}

struct Tolerance {
  double f32;
  /// Devices may round to f16 at different places. Forward, a value meets at most four roundings:
  /// two operands, an intermediate and the result. Backward it meets those and four more. Each is
  /// relative to the terms of a sum, for which the tensor's largest element stands.
  int half_roundings;

  [[nodiscard]] double of(const Case& op, const Tensor& actual, const Tensor& expected) const {
    if (!is_floating(expected.dtype())) return 0;
    double peak = 0;
    for (const double value : expected.to_vector<double>()) {
      if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
    }
    if (op.uses_halves() || actual.dtype() == DType::F16)
      return half_roundings * kHalfRoundoff * peak;
    // `all_close` is absolute below 1, which would let a tensor of small numbers be anything.
    return f32 * std::min(peak, 1.0);
  }
};

void expect_close(const Case& op, const char* what, const Tensors& actual, const Tensors& expected,
                  const Tolerance& tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(all_close(actual[i], expected[i], tolerance.of(op, actual[i], expected[i])))
        << op.name << ", " << what << " " << i;
  }
}

void expect_close(const Case& op, const Results& actual, const Results& expected) {
  expect_close(op, "output", actual.outputs, expected.outputs, {1e-4, 4});
  expect_close(op, "gradient", actual.gradients, expected.gradients, {1e-3, 8});
}

struct Trial {
  const Case* op;
  std::string device;

  [[nodiscard]] std::string name() const { return op->name + "_" + device; }
};

void PrintTo(const Trial& trial, std::ostream* stream) { *stream << trial.name(); }

std::string trial_name(const testing::TestParamInfo<Trial>& info) { return info.param.name(); }

std::vector<Trial> trials(const std::vector<std::string>& devices, bool needs_gradient = false) {
  std::vector<Trial> result;
  for (const std::string& device : devices) {
    for (const Case& op : Table::cases()) {
      if (device == "tiny_limits" && !op.fits_tiny_limits()) continue;
      if (op.has_gradient || !needs_gradient) result.push_back({&op, device});
    }
  }
  return result;
}

using Parity = testing::TestWithParam<Trial>;

TEST_P(Parity, WithTheCpu) {
  const Case& op = *GetParam().op;
  expect_close(op, compute(op, device(GetParam().device)), compute(op, device("cpu")));
}

INSTANTIATE_TEST_SUITE_P(, Parity, testing::ValuesIn(trials(gpu_devices())), trial_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Parity);

/// Where tests/browser/test_ops.py has put what the `browser` driver computed for a trial.
Path browser_file(const Trial& trial) {
  return Path(first_variable({"WEFT_BROWSER_RESULTS"})) / trial.name();
}

std::vector<Trial> browser_trials() {
  std::vector<Trial> found = trials({"browser", "baseline"});
  std::erase_if(found, [](const Trial& trial) { return !is_file(browser_file(trial)); });
  return found;
}

using Browser = testing::TestWithParam<Trial>;

TEST_P(Browser, AgreesWithTheCpu) {
  const NamedTensors saved = load_safetensors(browser_file(GetParam()).string(), device("cpu"));
  const auto all = [&](const char* kind) {
    Tensors tensors;
    while (saved.contains(concat(kind, ' ', tensors.size()))) {
      tensors.push_back(saved.at(concat(kind, ' ', tensors.size())));
    }
    return tensors;
  };
  const Case& op = *GetParam().op;
  expect_close(op, {all("output"), all("gradient")}, compute(op, device("cpu")));
}

INSTANTIATE_TEST_SUITE_P(, Browser, testing::ValuesIn(browser_trials()), trial_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Browser);

using CpuKernels = testing::TestWithParam<Trial>;

TEST_P(CpuKernels, MatchCompositesInF64) {
  const Case& op = *GetParam().op;
  const Results expected = compute(op, device("composites"), true);
  expect_close(op, compute(op, device("cpu")), expected);

  // Kernels keep the instruction set that they were bound with, so each takes a fresh device.
  const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  for (std::size_t i = 1; i < targets.size(); ++i) {
    SCOPED_TRACE(hwy::TargetName(targets[i]));
    const SimdTarget older(targets[i]);
    expect_close(op, compute(op, Device::open("cpu")), expected);
  }
}

TEST_P(CpuKernels, GiveTheSameBitsOnAnyThreads) {
  const Case& op = *GetParam().op;
  const Results alone = compute(op, Device::open("cpu", {.threads = 1}));
  const Results shared = compute(op, Device::open("cpu", {.threads = 5}));
  for (const auto part : {&Results::outputs, &Results::gradients}) {
    for (std::size_t i = 0; i < (alone.*part).size(); ++i) {
      EXPECT_TRUE(all_close((shared.*part)[i], (alone.*part)[i], 0));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuKernels, testing::ValuesIn(trials({"cpu"})), trial_name);

using Gradients = testing::TestWithParam<Trial>;

// Along a random direction, an error in any one entry of a gradient shows.
TEST_P(Gradients, MatchFiniteDifferences) {
  constexpr double kStep = 1e-6;
  constexpr std::uint32_t kDirectionSeed = 200;
  const Case& op = *GetParam().op;
  const Tensors arguments = op.arguments(device(), true);
  const Tensors gradients = op.gradients(arguments);
  auto gradient = gradients.begin();
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!op.is_differentiated(i)) continue;
    const Tensor direction =
        cast(random_tensor(arguments[i].shape(), kDirectionSeed, device()), DType::F64);
    const auto loss_at = [&](double step) {
      Tensors moved = arguments;
      moved[i] = arguments[i] + direction * step;
      return op.loss(moved).item<double>();
    };
    const double slope = (loss_at(kStep) - loss_at(-kStep)) / (2 * kStep);
    EXPECT_TRUE(all_close(sum(*gradient++ * direction), std::vector{slope}, 1e-6)) << "input " << i;
  }
}

INSTANTIATE_TEST_SUITE_P(, Gradients, testing::ValuesIn(trials({"cpu"}, true)), trial_name);

}  // namespace
}  // namespace weft::test
