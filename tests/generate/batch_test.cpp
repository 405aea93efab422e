#include <weft/generate.h>

#include "oracle/answers.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

constexpr InferenceOptions kSmall{.context = 80, .chunk = 16};

LanguageModel model_on(const Device& where) { return tiny_llama(llama_config("qwen3"), where); }

Generation alone(const Ids& prompt, const GenerateOptions& options) {
  return Generator(model_on(device()), kSmall).generate(prompt, options);
}

/// On the spy, which passes for a GPU, several steps are in flight.
class Batch : public testing::TestWithParam<bool> {
 protected:
  [[nodiscard]] LanguageModel model() const {
    return model_on(GetParam() ? spy_.device() : device());
  }

 private:
  SpyDevice spy_;
};

TEST_P(Batch, GivesMorePromptsThanSequencesWhatTheyGetAlone) {
  // The longest fills the context, and another comes within two tokens of that.
  std::vector<Ids> prompts;
  for (const int length : {1, 78, 20, 80, 5, 60, 9}) prompts.push_back(tiny_tokens(length, length));
  const GenerateOptions options{.max_tokens = 15, .seed = 4, .eos_ids = Ids{7}};
  const std::vector<Generation> results =
      BatchGenerator(model(), 3, kSmall).generate(prompts, options);
  ASSERT_EQ(results.size(), prompts.size());
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    const Generation expected = alone(prompts[i], options);
    EXPECT_EQ(results[i].ids, expected.ids) << i;
    EXPECT_EQ(results[i].finish_reason, expected.finish_reason) << i;
  }
}

TEST_P(Batch, LetsSequencesWithTheirOwnOptionsJoinAndLeave) {
  const GenerateOptions sampled{.max_tokens = 40, .top_k = 9, .seed = 1};
  const GenerateOptions penalized{.max_tokens = 12, .temperature = 0, .repeat_penalty = 2};
  const GenerateOptions hot{.max_tokens = 20, .temperature = 2, .seed = 2};
  BatchGenerator batch(model(), 3, kSmall);
  const auto advance = [&](int steps) {
    for (int i = 0; i < steps; ++i) batch.next();
  };
  batch.start(2, tiny_ids, sampled);
  advance(3);
  batch.start(0, tiny_tokens(20, 1), penalized);
  batch.start(1, tiny_tokens(3, 2), penalized);
  advance(12);
  batch.cancel(1);
  advance(1);
  EXPECT_EQ(batch.result(1).finish_reason, FinishReason::Cancelled);
  batch.start(1, tiny_tokens(4, 5), hot);
  advance(100);
  EXPECT_TRUE(batch.next().empty());
  EXPECT_EQ(batch.result(0).ids, alone(tiny_tokens(20, 1), penalized).ids);
  EXPECT_EQ(batch.result(1).ids, alone(tiny_tokens(4, 5), hot).ids);
  EXPECT_EQ(batch.result(2).ids, alone(tiny_ids, sampled).ids);
}

TEST_P(Batch, ReusesWhatTheLastGenerationLeftInTheCache) {
  Generator generator(model(), kSmall);
  const GenerateOptions options{.max_tokens = 6, .seed = 3, .reuse_cache = true};
  Ids text = tiny_ids;
  const auto reused = [&] {
    const Generation result = generator.generate(text, options);
    EXPECT_EQ(result.ids, alone(text, options).ids);
    return result.reused_tokens;
  };
  EXPECT_EQ(reused(), 0);
  EXPECT_EQ(reused(), 7);  // The last token is fed again, for its logits.

  text.insert(text.end(), generator.result().ids.begin(), generator.result().ids.end());
  text.insert(text.end(), {3, 4});
  EXPECT_EQ(reused(), 8 + 5);  // The reply's last token was never fed.
  text[3] = 0;
  EXPECT_EQ(reused(), 3);
  EXPECT_EQ(generator.generate(text, {.max_tokens = 1}).reused_tokens, 0);
}

INSTANTIATE_TEST_SUITE_P(, Batch, testing::Bool(),
                         [](const auto& test) { return test.param ? "spy" : "cpu"; });

TEST(BatchGenerator, RefusesSequencesThatItLacks) {
  const LanguageModel model = model_on(device());
  EXPECT_TRUE(fails([&] { BatchGenerator(model, 0); }, ErrorKind::InvalidArgument, {"not 0"}));
  EXPECT_TRUE(fails([&] { BatchGenerator(model, 2).start(2, tiny_ids); },
                    ErrorKind::InvalidArgument, {"2 sequences"}));
}

// The first run downloads the model, so it is used only where the public test data is.
TEST(PublishedSmolLm2, GivesTransformersGreedyReply) {
  WEFT_NEEDS_TEST_DATA();
  Generator generator(LanguageModel::load("HuggingFaceTB/SmolLM2-135M-Instruct", device()),
                      {.context = 64});
  const Generation reply =
      generator.generate(smollm2_answers().get<Ids>("prompt_ids"), {.temperature = 0});
  Ids expected = smollm2_answers().get<Ids>("reply_ids");
  expected.pop_back();  // transformers includes the token that ends the turn.
  EXPECT_EQ(reply.ids, expected);
  EXPECT_EQ(reply.finish_reason, FinishReason::Stop);
}

}  // namespace
}  // namespace weft::test
