#include <weft/ops.h>
#include <weft/optim.h>

#include <cmath>

#include "oracle/answers.h"
#include "support/devices.h"

namespace weft::test {
namespace {

// The problem of oracle/optimizers.py.

Tensor wave(const Shape& shape, std::size_t phase, const Device& device) {
  std::vector<float> values(element_count(shape));
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(std::sin(0.7 * static_cast<double>(i * i) + 1.0 * phase));
  }
  return tensor(values, shape, device);
}

Tensor train(const optim::Rule& rule, const Device& device, Precision precision = Precision::F32) {
  const std::vector<Shape> shapes{{3, 5}, {3, 5}, {6, 2}, {4}};
  std::vector<Variable> parameters(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i)
    parameters[i] = Variable(wave(shapes[i], i, device));
  const auto loss = [&](const Tensors& targets) {
    Tensor total = zeros({}, DType::F32, device);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      total = total + sum(square(parameters[i].value() - targets[i])) / 2;
    }
    return total;
  };
  const optim::TrainingStep step(parameters, loss,
                                 {.optimizer = rule, .clip = 5, .precision = precision});
  for (std::size_t number = 1; number <= 6; ++number) {
    Tensors targets;
    for (const Shape& shape : shapes) {
      targets.push_back(wave(shape, 10 * number + targets.size(), device));
    }
    EXPECT_TRUE(step({targets}, 0.05).report().applied);
  }
  std::vector<float> values;
  for (const Variable& parameter : parameters) {
    for (const float value : parameter.value().to_vector<float>()) values.push_back(value);
  }
  return tensor(values, {std::ssize(values)}, test::device());
}

std::vector<double> pytorch(std::string_view name) {
  return answers("optimizers").at(name).as<std::vector<double>>();
}

TEST(Rules, SgdFollowsPyTorch) {
  EXPECT_TRUE(all_close(train(optim::Sgd{}, device()), pytorch("sgd"), 1e-6));
  EXPECT_TRUE(all_close(train(optim::Sgd{.momentum = 0.9, .weight_decay = 0.1}, device()),
                        pytorch("momentum"), 1e-6));
  EXPECT_TRUE(all_close(train(optim::Sgd{.momentum = 0.9, .nesterov = true}, device()),
                        pytorch("nesterov"), 1e-6));
}

TEST(Rules, AdamAndAdamWFollowPyTorch) {
  EXPECT_TRUE(all_close(train(optim::Adam{.weight_decay = 0.1}, device()), pytorch("adam"), 1e-5));
  EXPECT_TRUE(
      all_close(train(optim::AdamW{.weight_decay = 0.1}, device()), pytorch("adamw"), 1e-5));
}

// PyTorch's own answer carries the rounding of bf16, which is 2⁻⁹ of each intermediate.
TEST(Rules, MuonFollowsPyTorch) {
  const Tensor ours = train(optim::Muon{}, device());
  EXPECT_TRUE(all_close(ours, pytorch("muon_in_f32"), 1e-5));
  EXPECT_TRUE(all_close(ours, pytorch("muon"), 5e-3));
}

TEST(Rules, MuonRunsOnAGpuInMixedPrecision) {
  const Tensor ours = train(optim::Muon{}, device(all_devices().back()), Precision::Mixed);
  EXPECT_TRUE(all_close(ours, pytorch("muon_in_f32"), 1e-3));
}

TEST(Rules, MuonLeavesExemptMatricesToAdamW) {
  const Variable table(tensor({2, -4}, {1, 2}, device()));
  const optim::TrainingStep step(
      {table}, [&](const Tensors&) { return sum(table.value()); },
      {.optimizer = optim::Muon{.exempt = {table}, .others = {.weight_decay = 0}}});
  std::ignore = step({{}}, 0.5);
  EXPECT_TRUE(all_close(table.value(), {1.5, -4.5}, 1e-6));
}

}  // namespace
}  // namespace weft::test
