// vjp, jvp, custom ops and the gradient checker. op_table_test.cpp takes them through every op.

#include <gtest/gtest.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <algorithm>
#include <cmath>
#include <sstream>
#include <tuple>

#include "support/devices.h"
#include "support/expect_error.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

Tensor doubles(const std::vector<double>& values) {
  return tensor(values, {std::ssize(values)}, device());
}

/// (a, b) → (a·b, a², a > b)
Tensors three_results(const Tensors& x) { return {x[0] * x[1], square(x[0]), x[0] > x[1]}; }

/// The identity, with `factor` times its gradient.
TensorFunction scaled_gradient(double factor) {
  return custom_op([](const Tensors& x) { return x; },
                   [factor](const Tensors&, const Tensors&, const Tensors& g) {
                     return Tensors{g[0] * factor};
                   });
}

TEST(Grad, NestsToAnyOrder) {
  const Function sine = [](const Tensor& x) { return sum(sin(2 * x)); };
  EXPECT_TRUE(all_close(grad(grad(grad(sine)))(doubles({0.5})), {-8 * std::cos(1.0)}, 1e-12));
}

TEST(Grad, NestsThroughVariablesAndRecomputation) {
  const Variable weight(doubles({3}));
  const Function cube = [&](const Tensor& x) { return x * x * x * weight.value(); };
  const auto loss = [&] { return sum(recompute(cube, weight.value())); };
  EXPECT_TRUE(all_close(grad([&] { return grad(loss, {weight})[0]; }, {weight})[0], {108}, 0));
}

TEST(Grad, TakesTheCompositeOfAnOpWithoutARule) {
  const CacheLayout layout{tensor(std::vector{0, 3}, {1, 2}, device()),
                           tensor(std::vector{0}, {1, 1}, device())};
  const Variable cache(zeros({1, 4, 2, 2, 4}, DType::F32, device()));
  const Function cached = [&](const Tensor& x) {
    return sum(sin(cached_attention(x, x, x, cache, layout)));
  };
  const Function plain = [](const Tensor& x) { return sum(sin(attention(x, x, x))); };
  const Tensor x = random_tensor({1, 3, 2, 4}, 1, device());
  EXPECT_TRUE(all_close(grad(cached)(x), grad(plain)(x), 1e-5));
}

TEST(Vjp, WeighsEachResult) {
  const Tensors at{doubles({2, 3}), doubles({5, 7})};
  const auto [results, gradients] = vjp(three_results, at, {doubles({1, 0}), doubles({1, 10}), {}});
  EXPECT_TRUE(all_close(results[0], {10, 21}, 0));
  EXPECT_TRUE(all_close(gradients[0], {9, 60}, 0));
  EXPECT_TRUE(all_close(gradients[1], {2, 0}, 0));
  EXPECT_TRUE(
      all_close(vjp(three_results, at, {{}, doubles({1, 1}), {}}).second[1], doubles({0, 0}), 0));
}

TEST(Jvp, MovesAlongTheTangents) {
  const Tensors at{doubles({2, 3}), doubles({5, 7})};
  const auto [results, slopes] = jvp(three_results, at, {doubles({1, 0}), doubles({1, 10})});
  EXPECT_TRUE(all_close(results[1], {4, 9}, 0));
  EXPECT_TRUE(all_close(slopes[0], {7, 30}, 0));
  EXPECT_TRUE(all_close(slopes[1], {4, 0}, 0));
  EXPECT_EQ(slopes[2].dtype(), DType::Bool);
  EXPECT_TRUE(
      all_close(jvp(three_results, at, {{}, doubles({1, 1})}).second[1], doubles({0, 0}), 0));
}

TEST(Jvp, IgnoresABranchThatIsNotTaken) {
  const auto root = [](const Tensors& x) { return Tensors{where(x[0] > 0, sqrt(x[0]), 0)}; };
  EXPECT_TRUE(
      all_close(jvp(root, {doubles({-1, 4})}, {doubles({1, 1})}).second[0], doubles({0, 0.25}), 0));
}

TEST(Jvp, NestsWithItselfAndWithGrad) {
  const Tensors one{doubles({1})};
  const TensorFunction fourth = [](const Tensors& x) { return Tensors{square(square(x[0]))}; };
  const TensorFunction slope = [&](const Tensors& x) { return jvp(fourth, x, one).second; };
  const TensorFunction gradient = [&](const Tensors& x) { return vjp(fourth, x, one).second; };
  EXPECT_TRUE(all_close(jvp(slope, {doubles({2})}, one).second[0], {48}, 0));
  EXPECT_TRUE(all_close(vjp(slope, {doubles({2})}, one).second[0], {48}, 0));
  EXPECT_TRUE(all_close(jvp(gradient, {doubles({2})}, one).second[0], {48}, 0));
}

TEST(Jvp, TakesNoMoreProductsThanTheProductRule) {
  SpyDevice spy;
  const auto matrix = [&](std::uint32_t seed) { return random_tensor({8, 8}, seed, spy.device()); };
  const Tensor weight = matrix(1);
  const auto layers = [&](const Tensors& x) {
    return Tensors{matmul(tanh(matmul(x[0], weight)), x[1])};
  };
  auto [results, slopes] = jvp(layers, {matrix(2), matrix(3)}, {matrix(4), matrix(5)});
  evaluate({results[0], slopes[0]});
  const std::vector<std::string> names = spy.take_names();
  EXPECT_EQ(std::count(names.begin(), names.end(), "matmul"), 2 + 1 + 2);
}

TEST(VjpAndJvp, RefuseVectorsThatDoNotFit) {
  const Tensors at{doubles({2, 3}), doubles({5, 7})};
  EXPECT_REFUSED(vjp(three_results, at, at), "cotangent", "2 for 3");
  EXPECT_REFUSED(jvp(three_results, at, {at[0]}), "tangent", "1 for 2");
  EXPECT_REFUSED(jvp(three_results, at, {at[0], doubles({1})}), "argument 1", "[1]", "[2]");
  const Tensor elsewhere = to_device(at[1], Device::open("cpu"));
  EXPECT_REFUSED(jvp(three_results, at, {at[0], elsewhere}), "to_device");
  EXPECT_REFUSED(vjp([](const Tensors&) { return Tensors{}; }, at, {}), "without results");
}

TEST(CustomOp, ReplacesTheGradientInBothModes) {
  const TensorFunction reversed = scaled_gradient(-2);
  const Tensors at{doubles({3, 4})};
  const auto [value, gradients] =
      value_and_grad([&](const Tensors& x) { return sum(square(reversed(x)[0])); }, at);
  EXPECT_EQ(value.item<double>(), 25);
  EXPECT_TRUE(all_close(gradients[0], {-12, -16}, 0));
  EXPECT_TRUE(all_close(jvp(reversed, at, {doubles({1, 5})}).second[0], {-2, -10}, 0));
}

TEST(CustomOp, MeetsItsRuleAgainInASecondDerivative) {
  // The rule claims y' = 3y, so y'' = 9y.
  const TensorFunction op = custom_op(
      [](const Tensors& x) { return Tensors{exp(x[0])}; },
      [](const Tensors&, const Tensors& y, const Tensors& g) { return Tensors{3 * g[0] * y[0]}; });
  const Function function = [&](const Tensor& x) { return op({x})[0]; };
  EXPECT_TRUE(all_close(grad(grad(function))(doubles({0})), {9}, 0));
}

TEST(CustomOp, GivesZerosForUnusedResultsAndTakesNoneForZeros) {
  const TensorFunction op =
      custom_op(three_results, [](const Tensors& x, const Tensors&, const Tensors& g) {
        return Tensors{g[0] * x[1] + g[1] * 2 * x[0], Tensor()};
      });
  const Tensors gradients =
      grad([&](const Tensors& x) { return sum(op(x)[1]); }, {doubles({2}), doubles({5})});
  EXPECT_TRUE(all_close(gradients[0], {4}, 0));
  EXPECT_TRUE(all_close(gradients[1], {0}, 0));
}

TEST(CustomOp, RunsItsRuleInThePrecisionOfTheCall) {
  Precision seen = Precision::F32;
  const TensorFunction op = custom_op([](const Tensors& x) { return x; },
                                      [&](const Tensors&, const Tensors&, const Tensors& g) {
                                        seen = PrecisionScope::current();
                                        return g;
                                      });
  const Function function = [&](const Tensor& x) {
    const PrecisionScope mixed(Precision::Mixed);
    return op({x})[0];
  };
  std::ignore = grad(function)(doubles({1}));
  EXPECT_EQ(seen, Precision::Mixed);
}

TEST(CustomOp, RefusesWhatWouldGiveAWrongGradient) {
  const auto keep = [](const Tensors&, const Tensors&, const Tensors& g) { return g; };
  const Function captures = [&](const Tensor& weight) {
    const auto scale = [&](const Tensors& x) { return Tensors{x[0] * weight}; };
    return custom_op(scale, keep)({doubles({1})})[0];
  };
  EXPECT_REFUSED(grad(captures)(doubles({2})), "captures", "argument");

  const Function total = [&](const Tensor& x) {
    return custom_op([](const Tensors& y) { return Tensors{sum(y[0])}; }, keep)({x})[0];
  };
  EXPECT_REFUSED(grad(total)(doubles({1, 2})), "custom op", "[]", "[2]");
  EXPECT_REFUSED(custom_op(three_results, {}), "gradient");
}

TEST(CheckGradients, PassesWhatIsRight) {
  const auto layer = [](const Tensors& x) {
    return Tensors{softmax(matmul(x[0], x[1])), argmax(x[0], 0), take_rows(x[1], x[2])};
  };
  for (const DType dtype : {DType::F64, DType::F32}) {
    const GradientCheck check = check_gradients(
        layer, {cast(random_tensor({3, 4}, 1, device()), dtype),
                cast(random_tensor({4, 5}, 2, device()), dtype), random_ids({6}, 4, 3, device())});
    EXPECT_TRUE(check.passed) << to_string(dtype) << ": " << check;
  }
  const auto flat = [](const Tensors& x) { return Tensors{x[0] * x[0] * x[0], 1e9 + x[1] * 1e-3}; };
  EXPECT_TRUE(check_gradients(flat, {doubles({0}), doubles({1})}).passed);
}

TEST(CheckGradients, FindsTheOneWrongElement) {
  const TensorFunction nearly =
      custom_op([](const Tensors& x) { return Tensors{x[0] + x[1] * 1e-3}; },
                [](const Tensors&, const Tensors&, const Tensors& g) {
                  return Tensors{g[0], g[0] * doubles({1e-3, 1e-3, 1.0001e-3})};
                });
  const Tensors at{doubles({1, 2, 3}), doubles({4, 5, 6})};
  const GradientCheck check = check_gradients(nearly, at);
  EXPECT_FALSE(check.passed);
  EXPECT_NEAR(check.gradient / check.estimate, 1.0001, 1e-6);
  std::ostringstream text;
  text << check;
  EXPECT_TRUE(text.str().starts_with("The gradient of argument 1 at element 2 is ")) << check;
  EXPECT_TRUE(check_gradients(nearly, at, {.tolerance = 1e-3}).passed);
}

TEST(CheckGradients, FailsOnNanOnZeroAndInF32) {
  EXPECT_FALSE(check_gradients(scaled_gradient(std::nan("")), {doubles({1, 2})}).passed);
  EXPECT_FALSE(check_gradients(scaled_gradient(0), {doubles({1, 2})}).passed);
  EXPECT_FALSE(check_gradients(scaled_gradient(1.05), {random_tensor({3}, 1, device())}).passed);
}

TEST(CheckGradients, TriesOnlySomeElementsOnRequest) {
  int calls = 0;
  const auto counted = [&](const Tensors& x) {
    ++calls;
    return Tensors{sin(x[0])};
  };
  const Tensor many = cast(random_tensor({1000}, 1, device()), DType::F64);
  EXPECT_TRUE(check_gradients(counted, {many}, {.elements = 5}).passed);
  EXPECT_EQ(calls, 2 + 2 * 5);
}

TEST(CheckGradients, RefusesACheckThatWouldShowNothing) {
  const TensorFunction same = [](const Tensors& x) { return x; };
  EXPECT_REFUSED(check_gradients(same, {random_ids({2}, 3, 1, device())}), "floating argument");
  EXPECT_REFUSED(check_gradients(same, {cast(doubles({1}), DType::F32)}, {-1}), "step");
  EXPECT_REFUSED(check_gradients(same, {zeros({1}, DType::F16, device())}), "f16");
}

using CompiledDerivatives = DeviceTest;

// A Hessian-vector product both ways round, through the ops whose gradients have kernels.
TEST_P(CompiledDerivatives, MatchF64OnTheCpu) {
  const auto hessian_times = [](const Tensors& in) {
    const auto loss = [&](const Tensors& x) {
      const Tensor h = reshape(scaled_gradient(1)({rms_norm(x[0], in[2])})[0], {1, 4, 1, 8});
      return sum(cross_entropy(reshape(attention(h, h, h), {4, 8}), in[3]));
    };
    const TensorFunction gradient = [&](const Tensors& x) { return grad(loss, x); };
    return Tensors{vjp(gradient, {in[0]}, {in[1]}).second[0],
                   jvp(gradient, {in[0]}, {in[1]}).second[0]};
  };
  const auto inputs = [](const Device& on, DType dtype, std::uint32_t seed) {
    return Tensors{cast(random_tensor({4, 8}, seed, on), dtype),
                   cast(random_tensor({4, 8}, 2, on), dtype),
                   cast(random_tensor({8}, 3, on), dtype), random_ids({4}, 8, 4, on)};
  };
  const Compiled compiled = compile(hessian_times);
  for (const std::uint32_t seed : {10, 11}) {
    const Tensor expected = hessian_times(inputs(test::device(), DType::F64, seed))[0];
    for (const Tensor& actual : compiled(inputs(device(), DType::F32, seed))) {
      EXPECT_TRUE(all_close(actual, expected, 1e-4));
    }
  }
}

/// The CPU, and the first GPU of this build: the graph is the same for all.
std::vector<std::string> two_devices() {
  std::vector<std::string> names = full_size_devices();
  names.resize(std::min<std::size_t>(names.size(), 2));
  return names;
}

INSTANTIATE_TEST_SUITE_P(, CompiledDerivatives, testing::ValuesIn(two_devices()), device_name);

}  // namespace
}  // namespace weft::test
