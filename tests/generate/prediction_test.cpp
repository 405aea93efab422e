#include <weft/generate.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "oracle/tiny_gpt2.h"
#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

constexpr int kClasses = 31;

/// Succeeds if `prediction` is the softmax of transformers' logits after that many of `tiny_ids`.
testing::AssertionResult is_transformers(const Prediction& prediction, int tokens) {
  const std::vector<double> all = tiny_answer("logits");
  const auto logits = std::span(all).subspan((tokens - 1) * kClasses, kClasses);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  Ids order(kClasses);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int a, int b) { return logits[a] > logits[b]; });

  const auto is_right = [&](Prediction::Token token) {
    return std::abs(token.logprob - logits[token.id] + std::log(total)) < 1e-4;
  };
  if (!is_right(prediction.actual)) return testing::AssertionFailure() << "the actual token";
  for (std::size_t i = 0; i < prediction.alternatives.size(); ++i) {
    const Prediction::Token token = prediction.alternatives[i];
    if (token.id != order[i] || !is_right(token))
      return testing::AssertionFailure() << "rank " << i;
  }
  return testing::AssertionSuccess();
}

using Predicting = DeviceTest;

TEST_P(Predicting, GivesTransformersLogprobsBeforeAnyBias) {
  // The bias makes both new tokens a 4, which is how `tiny_ids` go on.
  BatchGenerator batch(tiny_model(device()), 2, {.chunk = 2});
  const Ids prompt(tiny_ids.begin(), tiny_ids.begin() + 3);
  const GenerateOptions options{.max_tokens = 3,
                                .temperature = 0.5F,
                                .logit_bias = {{4, 100}},
                                .logprobs = true,
                                .prompt_logprobs = true,
                                .alternatives = 20};
  for (const Generation& result : batch.generate({prompt, prompt}, options)) {
    ASSERT_EQ(result.ids, (Ids{4, 4, 4}));
    std::vector<Prediction> all = result.prompt_predictions;
    all.insert(all.end(), result.predictions.begin(), result.predictions.end());
    ASSERT_EQ(all.size(), 5U);
    for (int i = 0; i < 5; ++i) {
      EXPECT_EQ(all[i].actual.id, i < 4 ? tiny_ids[i + 1] : 4);
      EXPECT_EQ(all[i].alternatives.size(), 20U);
      EXPECT_TRUE(is_transformers(all[i], i + 1)) << i;
    }
  }
}

/// The ops' own tests cover every driver, so the strictest GPU is enough here.
std::vector<std::string> predicting_devices() {
  std::vector<std::string> names = all_devices();
  std::erase_if(names, [](const std::string& name) { return name != "cpu" && name != "baseline"; });
  return names;
}

INSTANTIATE_TEST_SUITE_P(, Predicting, testing::ValuesIn(predicting_devices()), device_name);

TEST(Prediction, ScoresAPromptWithoutDrawingOrReusing) {
  Generator generator(tiny_model(device()));
  generator.generate(tiny_ids, {.max_tokens = 1, .reuse_cache = true});
  const Generation result =
      generator.generate(tiny_ids, {.max_tokens = 0, .reuse_cache = true, .prompt_logprobs = true});
  EXPECT_EQ(result.finish_reason, FinishReason::Length);
  EXPECT_TRUE(result.ids.empty());
  ASSERT_EQ(result.prompt_predictions.size(), 7U);
  for (int i = 0; i < 7; ++i) EXPECT_TRUE(is_transformers(result.prompt_predictions[i], i + 1));
  EXPECT_TRUE(result.prompt_predictions[0].alternatives.empty());
}

// OpenAI defines them as logit - count · frequency - [count > 0] · presence, over the reply alone.
TEST(Penalties, FollowTheirDefinition) {
  const LanguageModel model = tiny_model(device());
  const Ids prompt{1, 7, 30};
  Generator generator(model);
  std::vector<Ids> replies;
  for (const auto& [presence, frequency] : {std::pair{0.0F, 0.0F}, {2, 0}, {0, 1}, {2, -1.5F}}) {
    const Ids reply = generator
                          .generate(prompt, {.temperature = 0,
                                             .presence_penalty = presence,
                                             .frequency_penalty = frequency,
                                             .logit_bias = {{7, 0.75F}, {10, -0.25F}}})
                          .ids;
    Ids text = prompt;
    text.insert(text.end(), reply.begin(), reply.end());
    const std::vector<float> all = model.logits(row(text, device())).to_vector<float>();
    for (std::size_t i = 0; i < reply.size(); ++i) {
      const auto own = std::span(all).subspan((prompt.size() + i - 1) * kClasses, kClasses);
      std::vector<float> logits(own.begin(), own.end());
      logits[7] += 0.75F;
      logits[10] -= 0.25F;
      for (int id = 0; id < kClasses; ++id) {
        const auto count = static_cast<float>(std::count(reply.begin(), reply.begin() + i, id));
        logits[id] -= (count * frequency) + (count > 0 ? presence : 0);
      }
      EXPECT_EQ(reply[i], std::ranges::max_element(logits) - logits.begin()) << presence << i;
    }
    EXPECT_EQ(std::ranges::count(replies, reply), 0) << "These penalties changed nothing.";
    replies.push_back(reply);
  }
}

TEST(Penalties, AreRefusedOutOfRange) {
  const BatchGenerator batch(tiny_model(device()), 1);
  const auto refuses = [&](const GenerateOptions& options, std::string_view word) {
    return fails([&] { batch.check(tiny_ids, options); }, ErrorKind::InvalidArgument, {word});
  };
  EXPECT_TRUE(refuses({.presence_penalty = NAN}, "presence"));
  EXPECT_TRUE(refuses({.frequency_penalty = INFINITY}, "frequency"));
  EXPECT_TRUE(refuses({.logit_bias = {{31, 1}}}, "31"));
  EXPECT_TRUE(refuses({.logit_bias = {{3, -INFINITY}}}, "bias"));
  EXPECT_TRUE(refuses({.alternatives = 21}, "21"));
}

}  // namespace
}  // namespace weft::test
