// The transform itself. Each op's own rule is checked by the op table.

#include <gtest/gtest.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <algorithm>

#include "graph/node.h"
#include "ops/classifier.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

using Function = std::function<Tensor(const Tensor&)>;

Tensor scalar(float value) { return tensor(std::vector{value}, {}, device()); }
Tensor gradient(const Function& function, const Tensor& x) { return grad(function)(x); }

TEST(Gradient, SumsOverEveryUse) {
  const auto [value, slope] =
      value_and_grad([](const Tensor& x) { return x * x * x + x; })(scalar(2));
  EXPECT_EQ(value.item<float>(), 10);
  EXPECT_EQ(slope.item<float>(), 13);
}

TEST(Gradient, TreatsCapturedAndStoppedUsesAsConstants) {
  const Tensor x = scalar(3);
  EXPECT_EQ(gradient([&](const Tensor& v) { return v * x; }, x).item<float>(), 3);
  EXPECT_EQ(gradient([](const Tensor& v) { return v * stop_gradient(v); }, x).item<float>(), 3);
}

TEST(Gradient, IsZeroForUnusedAndIntegerArguments) {
  const Tensor count = tensor(std::vector{4}, {}, device());
  const Tensors all =
      value_and_grad([](const Tensors& v) { return v[0] * v[2]; }, {scalar(1), scalar(2), count})
          .second;
  EXPECT_EQ(all[0].item<float>(), 4);
  EXPECT_EQ(all[1].item<float>(), 0);
  EXPECT_EQ(all[2].item<std::int32_t>(), 0);
}

TEST(Gradient, PassesThroughAValueThatWasRead) {
  const Function peeking = [](const Tensor& x) {
    const Tensor y = x * x;
    return y.item<float>() > 1 ? y * x : y;
  };
  EXPECT_EQ(gradient(peeking, scalar(2)).item<float>(), 12);
}

TEST(Gradient, Nests) {
  const Function cube = [](const Tensor& x) { return x * x * x; };
  EXPECT_EQ(gradient([&](const Tensor& x) { return gradient(cube, x); }, scalar(5)).item<float>(),
            30);
}

TEST(Gradient, FollowsAnAssignment) {
  const Variable variable(scalar(3));
  const auto function = [&] {
    variable.assign(square(variable.value()));
    return variable.value() * 2;
  };
  EXPECT_EQ(value_and_grad(function, {variable}).second[0].item<float>(), 12);
  EXPECT_EQ(variable.value().item<float>(), 9);
}

/// An op with neither a gradient nor a composite.
struct Opaque final : graph::Op {
  [[nodiscard]] std::string describe() const override { return "opaque"; }
  [[nodiscard]] std::vector<graph::Type> infer(const std::vector<graph::Type>& in) const override {
    return in;
  }
};

TEST(Gradient, RefusesWhatItCannotDo) {
  const Tensor pair = zeros({2}, DType::F32, device());
  EXPECT_TRUE(fails([&] { gradient([](const Tensor& x) { return x; }, pair); },
                    ErrorKind::InvalidArgument, {"f32[2]"}));
  const Function opaque = [](const Tensor& x) { return graph::make<Opaque>({x}); };
  EXPECT_TRUE(fails([&] { gradient(opaque, scalar(1)); }, ErrorKind::Unsupported, {"opaque"}));
}

/// Layers that capture a weight and a Variable, each recomputed or not.
struct Stack {
  Tensors operator()(const Tensors& arguments) const {
    const Tensor& weight = arguments[1];
    const Function layer = [&](const Tensor& x) {
      const Function inner = [&](const Tensor& y) {
        return tanh(matmul(y, weight) + bias.value());
      };
      return x + matmul(sin(matmul(recomputes ? recompute(inner, x) : inner(x), weight)), weight);
    };
    const auto loss = [&] {
      Tensor x = arguments[0];
      for (int i = 0; i < layers; ++i) x = recomputes ? recompute(layer, x) : layer(x);
      return mean(square(x));
    };
    const auto [value, gradients] = value_and_grad(loss, {bias});
    return {value, gradients[0]};
  }

  Variable bias;
  int layers;
  bool recomputes;
};

TEST(Recompute, GivesTheSameGradients) {
  const Variable bias(random_tensor({4}, 1, device()));
  const Tensors arguments{random_tensor({3, 4}, 2, device()), random_tensor({4, 4}, 3, device())};
  const auto gradients = [&](bool recomputes) {
    const Stack stack{bias, 3, recomputes};
    Tensors all = value_and_grad([&](const Tensors& v) { return stack(v)[0]; }, arguments).second;
    all.push_back(stack(arguments)[1]);
    return all;
  };
  const Tensors actual = gradients(true);
  const Tensors expected = gradients(false);
  for (std::size_t i = 0; i < actual.size(); ++i)
    EXPECT_TRUE(all_close(actual[i], expected[i], 1e-5));
}

TEST(Recompute, KeepsOneActivationPerLayer) {
  const SpyDevice spy({.computes = false});
  const auto floats = [&](const Shape& shape) { return zeros(shape, DType::F32, spy.device()); };
  const auto activations = [&](int layers, bool recomputes) {
    const Compiled step = compile(Stack{Variable(floats({64})), layers, recomputes});
    return step.planned_bytes({floats({4096, 64}), floats({64, 64})}) / (4096 * 64 * 4);
  };
  EXPECT_EQ(activations(20, true) - activations(10, true), 10U);
  EXPECT_GE(activations(20, false) - activations(10, false), 20U);
}

TEST(MixedPrecision, NarrowsOperandsOnlyWhileItLives) {
  const Tensor x = tensor({1.0F + 0x1p-12F}, {1, 1}, device());
  {
    const PrecisionScope mixed(Precision::Mixed);
    EXPECT_EQ(matmul(x, x).dtype(), DType::F16);
    EXPECT_EQ(matmul(x, x).item<float>(), 1);
  }
  EXPECT_GT(matmul(x, x).item<float>(), 1);
}

TEST(MixedPrecision, KeepsWeightGradientsInF32) {
  // The sum 2049 · 64 is beyond f16's range, and 2049 beyond its digits.
  const Tensor x = full({2049, 1}, 64, DType::F32, device());
  const Function loss = [&](const Tensor& weight) {
    const PrecisionScope mixed(Precision::Mixed);
    return sum(linear(x, weight));
  };
  EXPECT_EQ(gradient(loss, tensor({0.5F}, {1, 1}, device())).item<float>(), 2049 * 64);
}

TEST(MixedPrecision, DoesNotReachTheGradientOfAnF32Product) {
  const Tensor x = tensor({1.0F + 0x1p-12F}, {1, 1}, device());
  const Function loss = [&](const Tensor& weight) {
    const PrecisionScope exact(Precision::F32);
    return sum(matmul(x, weight));
  };
  const PrecisionScope mixed(Precision::Mixed);
  EXPECT_EQ(gradient(loss, x).item<float>(), 1.0F + 0x1p-12F);
}

class ClassifierLoss : public testing::TestWithParam<Precision> {};

TEST_P(ClassifierLoss, EqualsTheUnchunkedDefinition) {
  SpyDevice spy({.binding_bytes = 2048});  // Room for 4 rows of f32 logits, or 8 of f16.
  const Tensors arguments{random_tensor({19, 6}, 1, spy.device()),
                          random_tensor({70, 6}, 2, spy.device())};
  const Tensor targets = random_ids({19}, 80, 3, spy.device()) - 10;
  const auto [plain, expected] = value_and_grad(
      [&](const Tensors& v) {
        return sum(cross_entropy(matmul(v[0], transpose(v[1])), targets)) / 3;
      },
      arguments);

  const PrecisionScope scope(GetParam());
  const auto [chunked, actual] = value_and_grad(
      [&](const Tensors& v) { return classifier_loss(v[0], v[1], targets) / 3; }, arguments);
  evaluate({chunked, actual[0], actual[1]});
  const bool is_mixed = GetParam() == Precision::Mixed;
  const std::vector<std::string> names = spy.take_names();
  EXPECT_EQ(std::count(names.begin(), names.end(), "cross_entropy"), is_mixed ? 3 : 5);

  const double tolerance = is_mixed ? 2e-3 : 1e-5;
  EXPECT_TRUE(all_close(chunked, plain, tolerance));
  EXPECT_TRUE(all_close(actual[0], expected[0], tolerance));
  EXPECT_TRUE(all_close(actual[1], expected[1], tolerance));
}

TEST_P(ClassifierLoss, OfEachRowTakesAnyWeightsAndALowRankTerm) {
  SpyDevice spy({.binding_bytes = 2048});
  const auto draw = [&](const Shape& shape, int seed) {
    return random_tensor(shape, seed, spy.device());
  };
  const Tensors arguments{draw({19, 6}, 1), draw({70, 6}, 2), draw({19, 2}, 3), draw({70, 2}, 4)};
  const Tensor targets = random_ids({19}, 80, 3, spy.device()) - 10;
  const Tensor factors = draw({19}, 5) / 3;
  const auto [plain, expected] = value_and_grad(
      [&](const Tensors& v) {
        const Tensor logits = matmul(v[0], transpose(v[1])) + matmul(v[2], transpose(v[3]));
        return sum(cross_entropy(logits, targets) * factors);
      },
      arguments);

  const PrecisionScope scope(GetParam());
  const auto [chunked, actual] = value_and_grad(
      [&](const Tensors& v) {
        return sum(
            ops::classifier_losses(v[0], {.weight = v[1], .low_rank = {v[2], v[3]}}, targets) *
            factors);
      },
      arguments);
  const double tolerance = GetParam() == Precision::Mixed ? 2e-3 : 1e-5;
  EXPECT_TRUE(all_close(chunked, plain, tolerance));
  for (std::size_t i = 0; i < arguments.size(); ++i)
    EXPECT_TRUE(all_close(actual[i], expected[i], tolerance)) << i;
}

INSTANTIATE_TEST_SUITE_P(, ClassifierLoss, testing::Values(Precision::F32, Precision::Mixed));

TEST(ClassifierLossAlone, TakesNoGradient) {
  SpyDevice spy;
  const Tensor weight = random_tensor({64, 6}, 2, spy.device());
  evaluate({classifier_loss(random_tensor({5, 6}, 1, spy.device()), weight,
                            random_ids({5}, 64, 3, spy.device()))});
  EXPECT_EQ(spy.take_names(), (std::vector<std::string>{"matmul", "cross_entropy", "sum"}));
}

}  // namespace
}  // namespace weft::test
