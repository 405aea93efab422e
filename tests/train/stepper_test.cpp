#include "train/stepper.h"

#include <weft/transforms.h>

#include "workspace.h"

namespace weft::train {
namespace {

using data::Batch;

LanguageModel model_on(const Device& device) {
  return LanguageModel::random(
      {.layers = 4, .heads = 2, .width = 16, .context = 64, .vocabulary = 31}, 1, device,
      {.for_training = true});
}

std::vector<double> three_steps(const Device& device, const StepperOptions& options) {
  const Stepper stepper(model_on(device), options);
  std::vector<double> figures;
  for (std::uint32_t step = 1; step <= 3; ++step) {
    const Batch batch = Batch::random(options.batch, options.context, 31, step);
    const optim::StepReport report = stepper.start(batch, step, 1e-2).report();
    figures.insert(figures.end(), {report.loss, report.gradient_norm});
  }
  return figures;
}

std::uint64_t needed_bytes(const Fit& fit) {
  return Stepper(model_on(test::device()), {.batch = 64, .context = 64, .fit = fit}).needed_bytes();
}

Device with_budget(std::uint64_t bytes) { return Device::open("cpu", {.memory_budget = bytes}); }

TEST(Stepper, EveryFitTakesTheSameSteps) {
  const std::vector<double> whole = three_steps(test::device(), {.batch = 5, .context = 8});
  for (const Fit fit : {Fit{1, false}, Fit{2, false}, Fit{3, true}, Fit{9, true}}) {
    const std::vector<double> parts =
        three_steps(test::device(), {.batch = 5, .context = 8, .fit = fit});
    for (std::size_t i = 0; i < whole.size(); ++i) EXPECT_NEAR(parts[i], whole[i], 1e-4);
  }
}

TEST(Batch, TheHeadRunsOnlyOnLearntPositionsAndGivesTheSameGradient) {
  Batch batch = Batch::random(8, 64, 31, 1);
  for (std::size_t i = 0; i < batch.targets.size(); ++i) {
    if (i % 64 < 50) batch.targets[i] = Batch::kNoTarget;
  }
  EXPECT_EQ(batch.head_positions(8), 128) << "the 112 that are learnt take one quarter";
  EXPECT_EQ(Batch::random(8, 64, 31, 1).head_positions(8), 512);

  const LanguageModel model = model_on(test::device());
  const Tensors rows = batch.upload(0, 8, 8, test::device());
  ASSERT_EQ(rows.size(), 3);
  const auto gradient_with = [&](std::span<const Tensor> given) {
    return value_and_grad([&] { return Objective().sums(model, given); },
                          model.parameters().variables());
  };
  const auto [loss, gradients] = gradient_with(rows);
  const auto [whole_loss, whole_gradients] = gradient_with(std::span(rows).first(2));
  EXPECT_TRUE(test::all_close(loss, whole_loss));
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    EXPECT_TRUE(test::all_close(gradients[i], whole_gradients[i])) << i;
  }
}

TEST(Stepper, DropoutDiffersBetweenStepsAndMicroBatches) {
  const auto loss = [](std::int64_t copies, std::int64_t step) {
    Batch batch(copies, 8);
    batch.targets.assign(batch.targets.size(), 1);
    const Stepper stepper(model_on(test::device()),
                          {.batch = copies, .context = 8, .fit = {1}, .dropout = 0.5F});
    return stepper.start(batch, step, 0).report().loss;
  };
  EXPECT_EQ(loss(1, 1), loss(1, 1));
  EXPECT_NE(loss(1, 1), loss(1, 2));
  EXPECT_NE(loss(1, 1), loss(2, 1));
}

TEST(Stepper, FitsTheBatchIntoTheBudget) {
  const auto fit_under = [](std::uint64_t budget) {
    const Device device = with_budget(budget);
    const Stepper stepper(model_on(device), {.batch = 64, .context = 64});
    EXPECT_TRUE(stepper.start(Batch::random(64, 64, 31), 1, 1e-3).report().applied);
    EXPECT_LE(device.stats().peak_bytes, budget);
    return stepper.fit();
  };
  const Fit roomy = fit_under(3 * needed_bytes({64}));
  EXPECT_EQ(roomy.micro_batch, 64);
  EXPECT_FALSE(roomy.recompute);

  const Fit split = fit_under(needed_bytes({64}));
  EXPECT_LT(split.micro_batch, 64);
  EXPECT_GE(split.micro_batch, 16);
  EXPECT_FALSE(split.recompute);

  EXPECT_TRUE(fit_under(needed_bytes({8})).recompute);
  EXPECT_LT(needed_bytes({8, true}), needed_bytes({8, false}));
}

TEST(Stepper, RefusesABudgetTooSmallForOneSequence) {
  const Device device = with_budget(needed_bytes({1, true}) - 1);
  EXPECT_TRUE(
      test::fails([&] { const Stepper stepper(model_on(device), {.batch = 64, .context = 64}); },
                  ErrorKind::OutOfMemory, {"needs", "`context`"}));
}

TEST(Stepper, TighterFitsHalveAndThenRecompute) {
  std::vector<std::pair<std::int64_t, bool>> fits;
  for (std::optional fit = Fit{12}; fit; fit = tighter_fit(*fit, 12, 256)) {
    fits.emplace_back(fit->micro_batch, fit->recompute);
  }
  EXPECT_EQ(fits,
            (decltype(fits){{12, false}, {6, false}, {3, false}, {3, true}, {2, true}, {1, true}}));
}

}  // namespace
}  // namespace weft::train
