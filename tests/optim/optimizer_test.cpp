#include <weft/ops.h>
#include <weft/optim.h>
#include <weft/transforms.h>

#include <bit>
#include <cmath>

#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

using optim::StepReport;

constexpr int kCount = 1025;

/// Weights of 1 under the loss weights · input, whose gradient is the input.
struct DotProduct {
  explicit DotProduct(const Device& device, const optim::TrainingStepOptions& options = {})
      : device(device),
        weights(tensor(std::vector<float>(kCount, 1), {kCount}, device)),
        step(
            {weights}, [w = weights](const Tensors& input) { return sum(w.value() * input[0]); },
            options) {}

  /// An input of ones that ends with `last`.
  [[nodiscard]] Tensors input(float last) const {
    std::vector<float> values(kCount, 1);
    values.back() = last;
    return {tensor(values, {kCount}, device)};
  }
  [[nodiscard]] optim::PendingStep start(float last = 1) const {
    return step({input(last)}, 0.125);
  }
  [[nodiscard]] float weight() const { return weights.value().to_vector<float>().front(); }

  Device device;
  Variable weights;
  optim::TrainingStep step;
};

using AdamW = DeviceTest;

// A constant gradient makes the corrected mean equal the corrected variance's root, so each step
// moves by the rate, however the gradient is clipped.
TEST_P(AdamW, DecaysOnlyMatrices) {
  const Variable matrix(tensor({2, -4}, {1, 2}, device()));
  const Variable vector(tensor({2, -4}, {2}, device()));
  const optim::Optimizer optimizer({matrix, vector}, optim::AdamW{.weight_decay = 0.5}, 1);
  const auto [loss, gradients] = value_and_grad(
      [&] { return 3 * sum(matrix.value()) - 4 * sum(vector.value()); }, optimizer.variables());
  const auto update = optimizer.update(gradients, tensor(std::vector{0.1F}, {}, device()));

  EXPECT_TRUE(all_close(update.gradient_norm, {std::sqrt(50.0)}, 1e-6));
  EXPECT_TRUE(all_close(matrix.value(), {2 * 0.95 - 0.1, -4 * 0.95 - 0.1}, 1e-6));
  EXPECT_TRUE(all_close(vector.value(), {2.1, -3.9}, 1e-6));
}

TEST_P(AdamW, SkipsAGradientThatIsNotFiniteAndGoesOn) {
  for (const std::uint32_t bits : {0x7FC00000U, 0x7F800000U}) {
    const DotProduct model(device());
    std::vector<optim::PendingStep> steps;
    for (int step = 1; step <= 7; ++step) {
      steps.push_back(model.start(step == 5 ? std::bit_cast<float>(bits) : 1));
    }
    for (int step = 1; step <= 7; ++step) {
      const StepReport report = steps[step - 1].report();
      EXPECT_EQ(report.applied, step != 5);
      EXPECT_EQ(report.failed_step, step < 5 ? 0 : 5);
    }
    EXPECT_TRUE(all_close(model.weights.value(), std::vector<double>(kCount, 0.25), 1e-5));
    const Tensor mean = model.step.state().at("adamw.vectors.mean").value();
    EXPECT_TRUE(all_close(slice(mean, 0, 0, kCount), std::vector(kCount, 1 - std::pow(0.9, 6))));
  }
}

TEST_P(AdamW, ALossScaleSkipsGrowsAndBottomsOut) {
  const DotProduct model(device(), {.precision = Precision::Mixed,
                                    .loss_scale = {.initial = 4, .growth_interval = 2}});
  struct Expected {
    float input, scale;
    bool applied;
    int failed_step;
  };
  const std::vector<Expected> steps{{1, 4, true, 0},    {NAN, 4, false, 0}, {1, 2, true, 0},
                                    {1, 2, true, 0},    {NAN, 4, false, 0}, {NAN, 2, false, 0},
                                    {NAN, 1, false, 7}, {1, 1, true, 7},    {NAN, 1, false, 7}};
  for (const Expected& expected : steps) {
    const StepReport report = model.start(expected.input).report();
    EXPECT_EQ(report.loss_scale, expected.scale);
    EXPECT_EQ(report.applied, expected.applied);
    EXPECT_EQ(report.failed_step, expected.failed_step);
    if (expected.applied) {
      EXPECT_NEAR(report.gradient_norm, std::sqrt(kCount), 1e-4);
    }
  }
  EXPECT_NEAR(model.weight(), 1 - 4 * 0.125, 1e-5);
}

TEST_P(AdamW, NoticesAScaledGradientBeyondF16) {
  const Variable weight(tensor({1}, {1, 1}, device()));
  const auto loss = [&](const Tensors& x) { return sum(matmul(x[0], weight.value())); };
  const optim::TrainingStep step({weight}, loss,
                                 {.precision = Precision::Mixed, .loss_scale = {.initial = 70000}});
  const Tensor x = tensor({1}, {1, 1}, device());
  EXPECT_FALSE(step({{x}}, 0.125).report().applied);
  EXPECT_EQ(weight.value().item<float>(), 1);

  const StepReport second = step({{x}}, 0.125).report();
  EXPECT_TRUE(second.applied);
  EXPECT_EQ(second.loss_scale, 35000);
  EXPECT_NEAR(weight.value().item<float>(), 1 - 0.125 * 0.01 - 0.125, 1e-5);
}

TEST_P(AdamW, AnOverflowDoesNotLingerInTheSums) {
  const DotProduct model(device(), {.precision = Precision::Mixed});
  EXPECT_FALSE(model.step({model.input(NAN), model.input(1)}, 0.125).report().applied);
  const StepReport report = model.step({model.input(1), model.input(1)}, 0.125).report();
  EXPECT_EQ(report.loss, 2 * kCount);
  EXPECT_NEAR(report.gradient_norm, 2 * std::sqrt(kCount), 1e-4);
}

INSTANTIATE_TEST_SUITE_P(, AdamW, testing::ValuesIn(full_size_devices()), device_name);

TEST(TrainingStep, ForgetsAStepThatThrewHalfway) {
  const DotProduct model(device());
  const Tensors wrong{tensor({1, 2}, {2}, device())};
  EXPECT_TRUE(fails([&] { model.step({model.input(1), wrong}, 0.1); }, ErrorKind::InvalidArgument));
  EXPECT_EQ(model.step({model.input(1), model.input(1)}, 0.1).report().loss, 2 * kCount);
}

TEST(TrainingStep, ResumesFromItsStateToTheBit) {
  const optim::TrainingStepOptions options{.precision = Precision::Mixed,
                                           .loss_scale = {.growth_interval = 4}};
  const DotProduct first(device(), options);
  for (const float last : {3.0F, -7.0F, 0.5F}) std::ignore = first.start(last);
  const DotProduct second(device(), options);
  second.weights.assign(first.weights.value());
  for (const auto& [name, variable] : first.step.state()) {
    second.step.state().at(name).assign(variable.value());
  }
  for (const float last : {2.0F, -1.0F}) {
    EXPECT_EQ(first.start(last).report().loss_scale, second.start(last).report().loss_scale);
  }
  EXPECT_TRUE(all_close(second.weights.value(), first.weights.value(), 0));
}

TEST(TrainingStep, PlansSumsOnlyForSeveralMicroBatches) {
  const DotProduct model(device());
  const Tensors input = model.input(1);
  EXPECT_GE(model.step.planned_bytes(input, 2), model.step.planned_bytes(input, 1) + 4 * kCount);
  EXPECT_EQ(model.weight(), 1);
}

TEST(TrainingStep, RefusesWrongSettings) {
  const auto refuses = [](const optim::Rule& rule, std::string_view word) {
    return fails([&] { const DotProduct model(device(), {.optimizer = rule}); },
                 ErrorKind::InvalidArgument, {word});
  };
  EXPECT_TRUE(refuses(optim::AdamW{.beta2 = 1}, "betas"));
  EXPECT_TRUE(refuses(optim::Adam{.epsilon = 0}, "epsilon"));
  EXPECT_TRUE(refuses(optim::Muon{.weight_decay = -1}, "decay"));
  EXPECT_TRUE(refuses(optim::Sgd{.nesterov = true}, "momentum"));
  EXPECT_TRUE(fails([&] { const DotProduct model(device(), {.clip = NAN}); },
                    ErrorKind::InvalidArgument, {"clipping"}));

  const DotProduct model(device());
  EXPECT_TRUE(
      fails([&] { model.step({model.input(1)}, NAN); }, ErrorKind::InvalidArgument, {"rate"}));
  EXPECT_TRUE(fails([&] { model.step({}, 1); }, ErrorKind::InvalidArgument, {"micro-batch"}));
  const Variable half(zeros({2}, DType::F16, device()));
  EXPECT_TRUE(fails([&] { const optim::Optimizer optimizer({half}); }, ErrorKind::InvalidArgument,
                    {"f16"}));
}

}  // namespace
}  // namespace weft::test
