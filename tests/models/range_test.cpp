// Models that are published in bf16 have channels far beyond f16's range, at either end. Scaling
// a channel by a power of two, and its reader by the inverse, makes such a model from any other
// without changing what it computes.

#include <weft/generate.h>
#include <weft/optim.h>

#include <cmath>

#include "models/convert.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"
#include "support/files.h"

namespace weft::test {
namespace {

/// Eight of bf16's roundings, on log-probabilities of about 3.
constexpr double kTolerance = 8 * 0x1p-8;

ModelConfig config() {
  return {.architecture = "qwen2",
          .layers = 1,
          .heads = 2,
          .width = 32,
          .hidden = 64,
          .context = 64,
          .vocabulary = 31};
}

/// Every fourth channel of the values and of the MLP is scaled by `factor`.
LanguageModel model_with(float factor, const Device& device) {
  std::vector<Weight> weights = llama_weights(config());
  for (auto& [name, shape, values] : weights) {
    const auto is = [&](const char* layer) { return name.find(layer) != std::string::npos; };
    const std::size_t width = shape.size() == 2 ? shape[1] : 1;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if ((is("v_proj") || is("up_proj")) && i / width % 4 == 0) values[i] *= factor;
      if ((is("o_proj") || is("down_proj")) && i % width % 4 == 0) values[i] /= factor;
    }
  }
  return LanguageModel::from_memory(config(), bytes_of(safetensors_of(weights)), device,
                                    {.dtype = DType::BF16});
}

Ids text() { return tiny_tokens(40, 3); }

Tensor scores_of(const LanguageModel& model, Precision precision) {
  const std::vector<float> logprobs = score(model, text(), {.precision = precision}).logprobs;
  return tensor(logprobs, {std::ssize(logprobs)}, device());
}

using Range = DeviceTest;

TEST_P(Range, ScoringAndGeneratingKeepBf16s) {
  const LanguageModel plain = model_with(1, test::device());
  const Tensor expected = scores_of(plain, Precision::F32);
  const GenerateOptions options{
      .max_tokens = 3, .temperature = 0, .eos_ids = Ids(), .logprobs = true};
  const Generation reply = Generator(plain).generate(text(), options);
  for (const float factor : {0x1p20F, 0x1p-20F}) {
    const LanguageModel model = model_with(factor, device());
    EXPECT_TRUE(all_close(scores_of(model, Precision::Mixed), expected, kTolerance)) << factor;
    const Generation own = Generator(model).generate(text(), options);
    ASSERT_EQ(own.ids, reply.ids) << factor;
    EXPECT_NEAR(own.predictions.back().actual.logprob, reply.predictions.back().actual.logprob,
                kTolerance);
  }
}

// The queries' adapter sees the scaled channels only through its gradient.
TEST_P(Range, AnAdapterHasTheSameGradientAndSkipsNoStep) {
  const auto first_step = [](const LanguageModel& base, Precision precision) {
    const LanguageModel model = base.with_lora({.rank = 4, .targets = {"q_proj"}});
    const optim::TrainingStep step(
        model.parameters().trainable(),
        [&](const Tensors& batch) { return model.loss(batch[0], batch[1]) / 32; },
        {.precision = precision});
    return step(
               {{row(tiny_tokens(32, 1), model.device()), row(tiny_tokens(32, 2), model.device())}},
               0.01)
        .report();
  };
  const optim::StepReport expected = first_step(model_with(1, test::device()), Precision::F32);
  const optim::StepReport report = first_step(model_with(0x1p20F, device()), Precision::MixedBf16);
  EXPECT_TRUE(report.applied);
  EXPECT_NEAR(report.loss, expected.loss, kTolerance);
  EXPECT_NEAR(report.gradient_norm / expected.gradient_norm, 1, kTolerance);
}

INSTANTIATE_TEST_SUITE_P(, Range, testing::ValuesIn(full_size_devices()), device_name);

TEST(RangeOfFiles, StaysThroughConversions) {
  const TempFolder temp;
  const auto dtype_of = [&](const char* name) {
    return LanguageModel::load((temp / name).string(), device()).dtype();
  };
  model_with(0x1p20F, device()).save((temp / "wide").string());
  models::convert(temp / "wide", temp / "wide.gguf");
  EXPECT_TRUE(all_close(
      scores_of(LanguageModel::load((temp / "wide.gguf").string(), device()), Precision::F32),
      scores_of(model_with(0x1p20F, device()), Precision::F32), 1e-6));

  // Blocks are decoded to f16, which says nothing about the range of the activations.
  model_with(1, device()).save((temp / "plain").string());
  models::convert(temp / "plain", temp / "q8.gguf",
                  {.weights = {.quantization = Quantization::Q8_0}});
  models::convert(temp / "q8.gguf", temp / "decoded");
  models::convert(temp / "plain", temp / "half", {.weights = {.dtype = DType::F16}});
  EXPECT_EQ(dtype_of("q8.gguf"), DType::BF16);
  EXPECT_EQ(dtype_of("decoded"), DType::BF16);
  EXPECT_EQ(dtype_of("half"), DType::F16);
}

}  // namespace
}  // namespace weft::test
