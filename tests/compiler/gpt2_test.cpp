// What the compiler makes of GPT-2, on a null device. The speed and memory targets rest on these.

#include <gtest/gtest.h>
#include <weft/generate.h>
#include <weft/language_model.h>
#include <weft/ops.h>
#include <weft/optim.h>
#include <weft/transforms.h>

#include <algorithm>

#include "support/spy_device.h"

namespace weft::test {
namespace {

using Names = std::vector<std::string>;

constexpr double kGiB = 1 << 30;

int occurrences(const Names& names, const Names& run) {
  int count = 0;
  for (auto at = names.begin();
       (at = std::search(at, names.end(), run.begin(), run.end())) != names.end(); ++at) {
    ++count;
  }
  return count;
}

struct TrainingPlan {
  Names names;
  double gibibytes = 0;  ///< With the parameters and the optimiser's state.
};

/// A training step of GPT-2 124M on 16 × 1,024 tokens.
TrainingPlan plan_training(Precision precision, float dropout = 0, bool recompute = false) {
  SpyDevice spy({.computes = false});
  const Device& device = spy.device();
  const auto model =
      LanguageModel::random(ModelConfig::preset("gpt2"), 1, device, {.for_training = true});
  const auto loss = [&](const Tensors& batch) {
    return model.loss(batch[0], batch[1], {{dropout, batch[2]}, recompute}) / batch[0].count();
  };
  const optim::TrainingStep step(model.parameters().variables(), loss,
                                 {.clip = 1, .precision = precision});
  const Tensor ids = zeros({16, 1024}, DType::I32, device);
  const Tensors batch{ids, ids, random_key(1, device)};

  spy.take_names();
  static_cast<void>(step.planned_bytes(batch, 1));
  const Names names = spy.take_names();
  step({batch}, 1e-3);
  return {names, static_cast<double>(device.stats().peak_bytes) / kGiB};
}

const Names forward_layer{"layer_norm", "matmul", "attention", "matmul",
                          "layer_norm", "matmul", "matmul"};
/// Each product with a bias gives a sum and two products.
const Names backward_layer{"sum",
                           "matmul",
                           "matmul",
                           "sum",
                           "matmul",
                           "matmul",
                           "layer_norm_gradient",
                           "sum",
                           "matmul",
                           "matmul",
                           "attention_gradient",
                           "sum",
                           "matmul",
                           "matmul",
                           "layer_norm_gradient"};

TEST(Gpt2, TrainsWithEveryElementwiseOpOfALayerInAnEpilogue) {
  const TrainingPlan plan = plan_training(Precision::F32);
  EXPECT_EQ(occurrences(plan.names, forward_layer), 12);
  EXPECT_EQ(occurrences(plan.names, backward_layer), 12);
  EXPECT_LE(occurrences(plan.names, {"map"}), 10);
  EXPECT_LT(plan.gibibytes, 0.7 * 19.8);  // PyTorch takes 19.8.
}

TEST(Gpt2, TrainsInMixedPrecisionWithOneMoreMapPerMatrix) {
  TrainingPlan plan = plan_training(Precision::Mixed);
  EXPECT_EQ(occurrences(plan.names, backward_layer), 12);
  EXPECT_LE(std::erase(plan.names, "map"), 4 * 12U + 10);
  EXPECT_EQ(occurrences(plan.names, forward_layer), 12);
  EXPECT_LT(plan.gibibytes, 8);
}

TEST(Gpt2, PaysForDropoutOnlyWithItsKeys) {
  const TrainingPlan plain = plan_training(Precision::Mixed);
  const TrainingPlan dropping = plan_training(Precision::Mixed, 0.1F);
  EXPECT_LE(dropping.names.size(), plain.names.size() + 6);
  EXPECT_NEAR(dropping.gibibytes, plain.gibibytes, 1e-3);
}

TEST(Gpt2, NeedsUnderHalfTheMemoryWithRecomputation) {
  EXPECT_LT(plan_training(Precision::Mixed, 0.1F, true).gibibytes, 3.5);
}

TEST(Gpt2, DecodesWithOneMoreTaskWhereBindingsAreFew) {
  SpyDevice spy({.computes = false, .max_bindings = 8});
  Generator generator(LanguageModel::random(ModelConfig::preset("gpt2"), 1, spy.device()));
  generator.start(std::vector<std::int32_t>(1, 1));
  generator.next();
  spy.take_names();
  generator.next();
  EXPECT_LE(spy.take_names().size(), 66U);
}

TEST(Gpt2, DecodesATokenIn65Tasks) {
  SpyDevice spy({.computes = false});
  Generator generator(
      LanguageModel::random(ModelConfig::preset("gpt2"), 1, spy.device(), {.dtype = DType::F16}));
  generator.generate(std::vector<std::int32_t>(100, 1), {.max_tokens = 5});

  Names step{"take_rows", "take_rows"};
  for (int layer = 0; layer < 12; ++layer) {
    step.insert(step.end(), {"norm+matmul", "cached_attention", "matmul", "norm+matmul", "matmul"});
  }
  step.insert(step.end(), {"norm+matmul", "sample", "map"});
  const Names names = spy.take_names();
  ASSERT_GE(names.size(), step.size());
  EXPECT_EQ(Names(names.end() - std::ssize(step), names.end()), step);
}

}  // namespace
}  // namespace weft::test
