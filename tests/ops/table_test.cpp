#include "ops/table.h"

#include <weft/io.h>

#include <algorithm>
#include <cmath>

#include "base/environment.h"
#include "base/fail.h"
#include "base/file.h"
#include "ops/tolerance.h"
#include "support/devices.h"
#include "support/simd_test.h"

namespace weft::test {
namespace {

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

void expect_close(const Case& op, Pass pass, const Tensors& actual, const Tensors& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(is_within_tolerance(op, pass, actual[i], expected[i]))
        << op.name << (pass == Pass::Forward ? ", output " : ", gradient ") << i;
  }
}

void expect_close(const Case& op, const Results& actual, const Results& expected) {
  expect_close(op, Pass::Forward, actual.outputs, expected.outputs);
  expect_close(op, Pass::Backward, actual.gradients, expected.gradients);
}

/// Whether the tolerance of the case `name` lets `kernel` stand in for its function.
bool lets_pass(std::string_view name, const std::function<Tensor(const Tensors&)>& kernel) {
  const Case& op = *std::ranges::find(Table::cases(), name, &Case::name);
  const Tensor expected = op.outputs(op.arguments(device("composites"), true))[0];
  return is_within_tolerance(op, Pass::Forward, kernel(op.arguments(device())), expected);
}

/// A product of f16 operands whose running sums are rounded to `sums` after each term.
Tensor product_with_sums_in(DType sums, const Tensors& x) {
  const Tensor a = cast(cast(x[0], DType::F16), DType::F32);
  const Tensor b = cast(cast(x[1], DType::F16), DType::F32);
  Tensor total = zeros({a.size(0), b.size(1)}, sums, device());
  for (std::int64_t k = 0; k < a.size(1); ++k) {
    total = cast(cast(total, DType::F32) + slice(a, 1, k, k + 1) * slice(b, 0, k, k + 1), sums);
    evaluate({total});
  }
  return cast(total, DType::F16);
}

TEST(Tolerance, CatchesAKernelThatSumsInF16) {
  for (const char* name : {"matmul_mixed_nn_64x64x128", "matmul_mixed_nn_256x128x256"}) {
    EXPECT_TRUE(lets_pass(name, std::bind_front(product_with_sums_in, DType::F32))) << name;
    EXPECT_FALSE(lets_pass(name, std::bind_front(product_with_sums_in, DType::F16))) << name;
  }
}

TEST(Tolerance, CatchesTheLargestEntryOffByHalfAPercent) {
  const auto kernel = [](double factor, const Tensors& x) {
    const Tensor product = matmul(x[0], x[1]);
    return where(equal(abs(product), max(abs(product))), product * factor, product);
  };
  EXPECT_TRUE(lets_pass("matmul_mixed_nn_256x128x256", std::bind_front(kernel, 1)));
  EXPECT_FALSE(lets_pass("matmul_mixed_nn_256x128x256", std::bind_front(kernel, 1.005)));
}

TEST(Tolerance, CatchesARoundingWhereOnlyTheWeightsAreHalves) {
  const auto kernel = [](DType activations, const Tensors& x) {
    return matmul(cast(cast(x[0], activations), DType::F32), x[1]);
  };
  EXPECT_TRUE(lets_pass("matmul_f16_weights_nn_40x64x72", std::bind_front(kernel, DType::F32)));
  EXPECT_FALSE(lets_pass("matmul_f16_weights_nn_40x64x72", std::bind_front(kernel, DType::F16)));
}

struct Trial {
  const Case* op;
  std::string device;

  [[nodiscard]] std::string name() const {
    std::string text = op->name + "_" + device;
    std::ranges::replace(text, '-', '_');
    return text;
  }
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

/// A case with leeway runs by each method that it is for. Where nothing is timed, the other devices
/// would use none of them.
std::vector<Trial> gpu_trials() {
  std::vector<Trial> result = trials(gpu_devices());
  std::erase_if(result, [](const Trial& trial) { return trial.op->leeway != ops::Leeway::None; });
  for (const Case& op : Table::cases()) {
    if (op.leeway == ops::Leeway::None) continue;
    for (const std::string& device : rounding_devices(op.leeway == ops::Leeway::Bytes)) {
      result.push_back({&op, device});
    }
  }
  return result;
}

Results expected_of(const Case& op) {
  return op.is_rounded() ? compute(op, device("composites"), true) : compute(op, device("cpu"));
}

using Parity = testing::TestWithParam<Trial>;

TEST_P(Parity, WithTheCpu) {
  const Case& op = *GetParam().op;
  expect_close(op, compute(op, device(GetParam().device)), expected_of(op));
}

INSTANTIATE_TEST_SUITE_P(, Parity, testing::ValuesIn(gpu_trials()), trial_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Parity);

/// Where tests/browser/test_ops.py has put what the `browser` driver computed for a trial.
Path browser_file(const Trial& trial) {
  return Path(first_variable({"WEFT_BROWSER_RESULTS"})) / trial.name();
}

std::vector<Trial> browser_trials() {
  std::vector<Trial> found = trials({"browser", "baseline", "int8", "f16-sums"});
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
  expect_close(op, {all("output"), all("gradient")}, expected_of(op));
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
