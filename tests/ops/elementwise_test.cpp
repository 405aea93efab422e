// Elementwise functions against PyTorch, and the operators.

#include <weft/ops.h>
#include <weft/transforms.h>

#include <functional>
#include <map>

#include "oracle/answers.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

Function slope_of(const Function& function) {
  return [function](const Tensor& x) {
    return value_and_grad([&](const Tensor& v) { return sum(function(v)); })(x).second;
  };
}

/// As in oracle/elementwise.py.
std::map<std::string, Function> functions() {
  using Plain = Tensor (*)(const Tensor&);
  const std::map<std::string, Plain> plain{{"abs", abs},
                                           {"sign", sign},
                                           {"step", step},
                                           {"square", square},
                                           {"exp", exp},
                                           {"expm1", expm1},
                                           {"sin", sin},
                                           {"cos", cos},
                                           {"tanh", tanh},
                                           {"erf", erf},
                                           {"sigmoid", sigmoid},
                                           {"silu", silu},
                                           {"gelu", gelu},
                                           {"gelu_erf", gelu_erf},
                                           {"gelu_quick", gelu_quick},
                                           {"relu", relu},
                                           {"softplus", softplus},
                                           {"hard_sigmoid", hard_sigmoid},
                                           {"hard_swish", hard_swish}};
  std::map<std::string, Function> all(plain.begin(), plain.end());
  all["clamp"] = [](const Tensor& x) { return clamp(x, -1.125, 2.5); };
  all["cube"] = [](const Tensor& x) { return pow(x, 3); };
  all["sqrt"] = [](const Tensor& x) { return sqrt(x + 10); };
  all["rsqrt"] = [](const Tensor& x) { return rsqrt(x + 10); };
  all["log"] = [](const Tensor& x) { return log(x + 10); };
  all["log1p"] = [](const Tensor& x) { return log1p(x / 10); };
  all["leaky_relu"] = [](const Tensor& x) { return leaky_relu(x, 0.2); };
  all["elu"] = [](const Tensor& x) { return elu(x - 0.125, 1.5); };
  return all;
}

/// Values, slopes and curvatures are one tensor, and so take few shaders.
void expect_pytorchs_answers(const Tensor& x, double tolerance) {
  Tensors parts;
  for (const auto& [name, f] : functions()) {
    parts.insert(parts.end(), {f(x), slope_of(f)(x), slope_of(slope_of(f))(x)});
  }
  const std::vector<double> all = concatenate(parts, 0).to_vector<double>();
  auto next = all.begin();
  for (const auto& [name, f] : functions()) {
    const std::vector<double> own(next, next + (3 * x.count()));
    next += std::ssize(own);
    EXPECT_TRUE(all_close(tensor(own, {3, x.count()}, device()),
                          answers("elementwise").get<std::vector<double>>(name), tolerance))
        << name;
  }
}

using Functions = DeviceTest;

TEST_P(Functions, AndTwoDerivativesMatchPyTorch) {
  const auto points = answers("elementwise").get<std::vector<double>>("points");
  const Shape shape{std::ssize(points)};
  expect_pytorchs_answers(tensor(std::vector<float>(points.begin(), points.end()), shape, device()),
                          1e-5);
  if (GetParam() != "baseline") expect_pytorchs_answers(tensor(points, shape, device()), 1e-13);
}

// The difference is of the function itself, as the device computes it. Its error is about
// step² · f‴ / 6 + ε · f / step.
TEST_P(Functions, SigmoidAndSiluAreOneKernelEachWayAndMatchFiniteDifferences) {
  constexpr float kStep = 1.0F / 64;
  const Tensor x = random_tensor({64}, 1, device(), -6, 6);
  const Tensor incoming = random_tensor({64}, 2, device());
  const auto kernels = [&](const Tensor& result) {
    const std::uint64_t before = device().stats().dispatches;
    evaluate({result});
    device().synchronize();
    return device().stats().dispatches - before;
  };
  for (const Function& f : {Function(sigmoid), Function(silu)}) {
    const Tensor gradient =
        value_and_grad([&](const Tensor& v) { return sum(f(v) * incoming); })(x).second;
    EXPECT_EQ(kernels(f(x)), 1U);
    EXPECT_EQ(kernels(gradient), 1U);
    EXPECT_TRUE(all_close(gradient, incoming * (f(x + kStep) - f(x - kStep)) / (2 * kStep), 1e-4));
  }
}

INSTANTIATE_TEST_SUITE_P(, Functions, testing::ValuesIn(full_size_devices()), device_name);

TEST(Activations, AreOneKernelThatStoresOnlyItsResult) {
  SpyDevice spy;
  for (const auto& [name, f] : functions()) {
    const Tensor x = random_tensor({64}, 1, spy.device());
    for (const Tensor& result : {f(x), slope_of(f)(x)}) {
      evaluate({result});
      const std::vector<compiler::Task> tasks = spy.take_tasks();
      ASSERT_LE(tasks.size(), 1U) << name;  // An equal program is not lowered again.
      for (const compiler::Task& task : tasks) {
        EXPECT_EQ(task.epilogue.value_or(compiler::Formula{}).stores.size(), 1U) << name;
      }
    }
  }
}

TEST(Activations, KeepTheTypeOfHalvesAndRefuseIntegers) {
  for (const auto& [name, f] : functions()) {
    for (const DType dtype : {DType::F16, DType::BF16}) {
      const Tensor x = full({2}, 0.5, dtype, device());
      EXPECT_EQ(f(x).dtype(), dtype) << name;
      EXPECT_EQ(slope_of(slope_of(f))(x).dtype(), dtype) << name;
    }
  }
  const Tensor whole = tensor(std::vector{-5, 0, 7}, {3}, device());
  EXPECT_TRUE(fails([&] { static_cast<void>(softplus(whole)); }, ErrorKind::InvalidArgument,
                    {"softplus", "i32"}));
  EXPECT_EQ(sign(whole).to_vector<std::int32_t>(), (std::vector{-1, 0, 1}));
  EXPECT_EQ(clamp(whole, -2, 3).to_vector<std::int32_t>(), (std::vector{-2, 0, 3}));
}

TEST(Activations, HaveTheSlopeOfOneSideAtAKink) {
  const Tensor x = tensor({0, 1}, {2}, device());
  EXPECT_TRUE(all_close(slope_of([](const Tensor& v) { return clamp(v, 0, 1); })(x), {1, 1}));
  EXPECT_TRUE(all_close(slope_of([](const Tensor& v) { return elu(v, 1.5); })(x), {1.5, 1}));
}

TEST(Operators, CompareAndCombine) {
  const Tensor x = tensor({1, 2, 3, 4}, {4}, device());
  const Tensor even = x == 2 || 4 == x;
  EXPECT_TRUE(all_close(even, {0, 1, 0, 1}));
  EXPECT_TRUE(all_close(x != 2 && !(x > 3), {1, 0, 1, 0}));
  EXPECT_TRUE(all_close(even & (x > 2), {0, 0, 0, 1}));
  EXPECT_TRUE(all_close(even | (x > 2), {0, 1, 1, 1}));
  EXPECT_TRUE(all_close(even ^ (x > 2), {0, 1, 1, 0}));
  EXPECT_TRUE(all_close(~even, {1, 0, 1, 0}));
  EXPECT_TRUE((sum(x) == 10).item<bool>());
  EXPECT_TRUE(fails([&] { static_cast<void>(even ^ x); }, ErrorKind::InvalidArgument, {"bools"}));
}

TEST(Operators, AssignANewValueAndLeaveCopiesAlone) {
  const Tensor old = tensor({1, 2}, {2}, device());
  Tensor x = old;
  x += 3;
  x *= old;
  x -= 2;
  x /= 4;
  EXPECT_TRUE(all_close(x, {0.5, 2}));
  EXPECT_TRUE(all_close(old, {1, 2}));
}

}  // namespace
}  // namespace weft::test
