// OpenAI's GPT-2 124M against transformers. The first run downloads it, so like the public test
// data it is used only where WEFT_TEST_DATA is set.

#include <weft/generate.h>
#include <weft/tokenizer.h>

#include "oracle/answers.h"
#include "oracle/tiny_gpt2.h"
#include "support/devices.h"
#include "support/files.h"

namespace weft::test {
namespace {

constexpr const char* kName = "openai-community/gpt2";

Ids prompt() { return answers("gpt2").get<Ids>("prompt_ids"); }

TEST(PublishedGpt2, HasTransformersLogitsTextAndPerplexity) {
  WEFT_NEEDS_TEST_DATA();
  const Json& stored = answers("gpt2");
  const LanguageModel model = LanguageModel::load(kName, device());
  const Tokenizer tokenizer = Tokenizer::load(kName);
  ASSERT_EQ(tokenizer.encode(stored.get<std::string>("prompt")), prompt());

  const std::vector<float> logits = model.logits(row(prompt(), device())).to_vector<float>();
  const auto expected = stored.get<std::vector<double>>("logits");
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_NEAR(logits.at(i * stored.get<std::size_t>("logit_step")), expected[i], 1e-3) << i;
  }

  Generator generator(model, tokenizer);
  EXPECT_EQ(generator.generate(prompt(), {.max_tokens = 16, .temperature = 0}).text,
            stored.get<std::string>("greedy_text"));

  Ids window = tokenizer.encode(read_file(data_path("text/wiki.test.raw")).substr(0, 8000));
  window.resize(1025);
  const Scores scores = score(model, window);
  EXPECT_NEAR(scores.perplexity / stored.get<double>("first_window_perplexity"), 1, 1e-3);
  EXPECT_NEAR(scores.logprobs.back(), stored.get<double>("first_window_last_logprob"), 1e-4);
}

// In f32 the embedding exceeds one of WebGPU's default bindings.
TEST(PublishedGpt2, HasTransformersTextOnAGpu) {
  WEFT_NEEDS_TEST_DATA();
  const std::vector<std::string> gpus = gpu_devices();
  if (gpus.empty()) GTEST_SKIP() << "This build has no GPU driver.";
  Generator generator(LanguageModel::load(kName, device(gpus.front())),
                      {.context = 16, .chunk = 9});
  Ids expected = answers("gpt2").get<Ids>("greedy_ids");
  expected.resize(3);
  EXPECT_EQ(generator.generate(prompt(), {.max_tokens = 3, .temperature = 0}).ids, expected);
}

}  // namespace
}  // namespace weft::test
