#include <weft/optim.h>
#include <weft/transforms.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "oracle/answers.h"
#include "oracle/tiny_gpt2.h"
#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

constexpr ModelOptions kTraining{.for_training = true};

Tensor mean_loss(const LanguageModel& model, const LossOptions& options = {}) {
  return model.loss(row(tiny_ids, model.device()), row(tiny_targets, model.device()), options) / 8;
}

/// The gradient of each parameter, and then the loss.
Tensors gradients(const Device& device, float dropout = 0, bool recompute = false) {
  const LanguageModel model = tiny_model(device, kTraining);
  const LossOptions options{{dropout, random_key(5, device)}, recompute};
  auto [loss, results] =
      value_and_grad([&] { return mean_loss(model, options); }, model.parameters().variables());
  results.push_back(loss);
  evaluate(results);
  return results;
}

void expect_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(all_close(actual[i], expected[i], tolerance)) << "tensor " << i;
  }
}

/// tiny_gpt2.py's training run, whose batches have 4 rows. `micro_rows` are the rows of each
/// micro-batch.
class Training {
 public:
  Training(const Device& device, Precision precision, float loss_scale = 1024)
      : model_(tiny_model(device, kTraining)),
        step_(model_.parameters().variables(),
              [this](const Tensors& batch) { return model_.loss(batch[0], batch[1]) / 32; },
              {.optimizer = optim::AdamW{.beta2 = 0.99, .weight_decay = 0.1},
               .clip = 1,
               .precision = precision,
               .loss_scale = {.initial = loss_scale}}) {}

  [[nodiscard]] optim::StepReport step(int index, const std::vector<int>& micro_rows = {4}) const {
    std::vector<Tensors> micro_batches;
    int salt = 4 * (index % 2);
    for (const int rows : micro_rows) {
      Ids ids;
      Ids targets;
      for (int i = 0; i < rows; ++i) {
        const Ids tokens = tiny_tokens(9, salt++);
        ids.insert(ids.end(), tokens.begin(), tokens.end() - 1);
        targets.insert(targets.end(), tokens.begin() + 1, tokens.end());
      }
      micro_batches.push_back(
          {tensor(ids, {rows, 8}, model_.device()), tensor(targets, {rows, 8}, model_.device())});
    }
    return step_(micro_batches, 0.01).report();
  }

  void expect_pytorchs_run(double tolerance, const std::vector<int>& micro_rows = {4}) const {
    for (int i = 0; i < 10; ++i) {
      const optim::StepReport report = step(i, micro_rows);
      EXPECT_NEAR(report.loss, tiny_answer("training_losses")[i], tolerance) << "step " << i;
      EXPECT_NEAR(report.gradient_norm, tiny_answer("training_norms")[i], tolerance)
          << "step " << i;
    }
  }

  [[nodiscard]] Tensor state(const std::string& name) const {
    return step_.state().at(name).value();
  }

 private:
  LanguageModel model_;
  optim::TrainingStep step_;
};

using TinyGpt2 = DeviceTest;

TEST_P(TinyGpt2, HasTransformersLogits) {
  EXPECT_TRUE(
      all_close(tiny_model(device()).logits(row(tiny_ids, device())), tiny_answer("logits")));
}

TEST_P(TinyGpt2, StartsNearUniformAndAlikeOnEveryDevice) {
  const auto first_loss = [](const Device& where, const ModelOptions& options) {
    return mean_loss(LanguageModel::random(tiny_config(), 1, where, options)).item<float>();
  };
  const float loss = first_loss(device(), kTraining);
  EXPECT_NEAR(loss, std::log(31), 1.5);
  EXPECT_NEAR(loss, first_loss(test::device("cpu"), {}), 1e-4);
}

TEST_P(TinyGpt2, HasPyTorchsLossAndTheCpusGradients) {
  const Tensors results = gradients(device());
  EXPECT_NEAR(results.back().item<float>(), answers("tiny_gpt2").get<double>("loss"), 1e-4);
  expect_close(results, gradients(test::device("cpu")), 1e-3);
}

TEST_P(TinyGpt2, DropsWhatTheCpuDropsAlsoWhenRecomputing) {
  const Tensors results = gradients(device(), 0.2F);
  const Tensors on_cpu = gradients(test::device("cpu"), 0.2F);
  const auto loss = results.back().item<float>();
  EXPECT_GT(std::abs(loss - answers("tiny_gpt2").get<double>("loss")), 0.01);
  EXPECT_NEAR(loss, on_cpu.back().item<float>(), 1e-4);
  expect_close(results, on_cpu, 1e-3);
  expect_close(gradients(device(), 0.2F, true), results, 1e-5);
}

TEST_P(TinyGpt2, TrainsAsPyTorchDoesAndThenCreatesNothing) {
  const Training training(device(), Precision::F32);
  training.expect_pytorchs_run(1e-3);
  const DeviceStats before = device().stats();
  for (int i = 0; i < 5; ++i) std::ignore = training.step(i);
  EXPECT_EQ(device().stats().objects, before.objects);
  EXPECT_EQ(device().stats().bytes, before.bytes);
}

TEST_P(TinyGpt2, MicroBatchesGiveTheWholeBatchsGradient) {
  const Training whole(test::device("cpu"), Precision::F32);
  const Training parts(device(), Precision::F32);
  EXPECT_NEAR(parts.step(0, {4, 4}).loss, whole.step(0, {8}).loss, 1e-4);
  // After one step the mean is a tenth of the clipped gradient.
  for (const char* name : {"adamw.matrices.mean", "adamw.vectors.mean"}) {
    EXPECT_TRUE(all_close(parts.state(name), whole.state(name), 1e-6));
  }
}

TEST_P(TinyGpt2, TrainsInMixedPrecisionCloseToF32) {
  Training(device(), Precision::Mixed).expect_pytorchs_run(2e-2);
}

TEST_P(TinyGpt2, AnOverflowSkipsTheStepAndHalvesTheScale) {
  float scale = 0x1p24F;
  const Training training(device(), Precision::Mixed, scale);
  optim::StepReport report = training.step(0);
  EXPECT_FALSE(report.applied);
  while (!report.applied) {
    ASSERT_EQ(report.loss_scale, scale);
    ASSERT_EQ(report.failed_step, 0);
    scale /= 2;
    report = training.step(0);
  }
  EXPECT_NEAR(report.loss, tiny_answer("training_losses")[0], 2e-2);
  EXPECT_NEAR(report.gradient_norm, tiny_answer("training_norms")[0], 2e-2);
}

INSTANTIATE_TEST_SUITE_P(, TinyGpt2, testing::ValuesIn(full_size_devices()), device_name);

TEST(Gpt2, RunsWithF16Weights) {
  const Tensor logits = tiny_model(device(), {.dtype = DType::F16}).logits(row(tiny_ids, device()));
  EXPECT_EQ(logits.dtype(), DType::F32);
  EXPECT_TRUE(all_close(logits, tiny_answer("logits"), 1e-2));
}

TEST(Gpt2, UnevenMicroBatchesTrainAsPyTorchDoes) {
  Training(device(), Precision::F32).expect_pytorchs_run(1e-3, {1, 2, 1});
}

TEST(Gpt2, HasPyTorchsGradientNorms) {
  const Tensors results = gradients(device());
  const std::vector<nn::Parameter> parameters = tiny_model(device()).parameters().list();
  const Json& norms = answers("tiny_gpt2").at("gradient_norms");
  ASSERT_EQ(parameters.size(), norms.members().size());
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const std::string& name = parameters[i].spec.name;
    EXPECT_TRUE(all_close(sqrt(sum(square(results[i]))), {norms.get<double>(name)})) << name;
  }
}

TEST(Gpt2, GradientsAgreeWithCentralDifferences) {
  const LanguageModel model = tiny_model(device(), {.dtype = DType::F64});
  const Tensors analytic =
      value_and_grad([&] { return mean_loss(model); }, model.parameters().variables()).second;
  evaluate(analytic);

  for (std::size_t p = 0; p < analytic.size(); ++p) {
    const nn::Parameter& parameter = model.parameters().list()[p];
    const Tensor original = parameter.variable.value();
    const auto loss_at = [&](std::size_t i, double change) {
      std::vector<double> values = original.to_vector<double>();
      values[i] += change;
      parameter.variable.assign(tensor(values, original.shape(), device()));
      return mean_loss(model).item<double>();
    };
    const std::vector<double> slopes = analytic[p].to_vector<double>();
    std::vector<std::size_t> order(slopes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t i) { return -std::abs(slopes[i]); });
    for (const std::size_t i : {order[0], order[1]}) {
      constexpr double kStep = 1e-5;
      const double numeric = (loss_at(i, kStep) - loss_at(i, -kStep)) / (2 * kStep);
      EXPECT_NEAR(slopes[i] / numeric, 1, 1e-5) << parameter.spec.name << '[' << i << ']';
    }
    parameter.variable.assign(original);
  }
}

TEST(Gpt2, IsInitialisedAsItsPaperSays) {
  const LanguageModel model = LanguageModel::random(ModelConfig::preset("char-small"), 3, device());
  std::int64_t count = 0;
  for (const auto& [spec, variable, first_row, block_type, frozen, columns] :
       model.parameters().list()) {
    const Tensor value = variable.value();
    count += value.count();
    double expected = spec.name.ends_with("c_proj.weight") ? 0.02 / std::sqrt(2 * 4) : 0.02;
    if (value.rank() == 1) expected = spec.name.ends_with("weight") ? 1 : 0;
    EXPECT_NEAR(sqrt(mean(square(value))).item<double>(), expected, 0.04 * expected) << spec.name;
  }
  EXPECT_EQ(count, model.config().parameter_count());
}

TEST(Gpt2, RecomputingNeedsLessMemory) {
  const LanguageModel model = LanguageModel::random(ModelConfig::preset("char-small"), 3, device());
  const auto bytes = [&](bool recompute) {
    const Compiled step = compile([&](const Tensors& ids) {
      const auto loss = [&] { return model.loss(ids[0], ids[0], {.recompute = recompute}); };
      return value_and_grad(loss, model.parameters().variables()).second;
    });
    return step.planned_bytes({zeros({64, 64}, DType::I32, device())});
  };
  EXPECT_LT(bytes(true), bytes(false) / 2);
}

TEST(Gpt2, RefusesIdsThatDoNotFit) {
  const LanguageModel model = tiny_model(device());
  EXPECT_TRUE(fails([&] { std::ignore = model.logits(row(Ids(17), device())); },
                    ErrorKind::InvalidArgument, {"17", "16"}));
  EXPECT_TRUE(fails([&] { std::ignore = model.logits(tensor({1, 2}, {1, 2}, device())); },
                    ErrorKind::InvalidArgument, {"i32"}));
}

}  // namespace
}  // namespace weft::test
