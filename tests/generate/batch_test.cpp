#include <weft/generate.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "oracle/answers.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

constexpr InferenceOptions kSmall{.context = 80, .chunk = 16};
constexpr InferenceOptions kFourBlocks{.context = 256, .chunk = 32};

LanguageModel model_on(const Device& where) { return tiny_llama(llama_config("qwen3"), where); }

Generation alone(const Ids& prompt, const GenerateOptions& options,
                 const InferenceOptions& inference = kSmall) {
  return Generator(model_on(device()), inference).generate(prompt, options);
}

Ids joined(Ids first, const Ids& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void finish(BatchGenerator& batch) {
  while (!batch.next().empty()) {
  }
}

/// On the spy, which passes for a GPU, several steps are in flight.
class Batch : public testing::TestWithParam<bool> {
 protected:
  [[nodiscard]] LanguageModel model() const {
    return model_on(GetParam() ? spy_.device() : device());
  }

 private:
  SpyDevice spy_{{.kind = DeviceKind::DiscreteGpu}};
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

TEST_P(Batch, SharesTheWholeBlocksOfACommonBeginning) {
  BatchGenerator batch(model(), 3, kFourBlocks);
  const GenerateOptions options{.max_tokens = 30, .seed = 5, .reuse_cache = true};
  std::vector<Ids> prompts(3);
  for (int i = 0; i < 3; ++i) prompts[i] = joined(tiny_tokens(140, 1), Ids(5, i));
  const std::vector<Generation> results = batch.generate(prompts, options);
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(results[i].reused_tokens, i == 0 ? 0 : 128);
    EXPECT_EQ(results[i].ids, alone(prompts[i], options, kFourBlocks).ids);
  }

  // A chat's next turn finds its own reply, in whichever sequence it runs.
  const Ids next_turn = joined(joined(prompts[2], results[2].ids), {1, 2});
  batch.start(0, next_turn, options);
  finish(batch);
  EXPECT_EQ(batch.result(0).reused_tokens, 145 + 29);
  EXPECT_EQ(batch.result(0).ids, alone(next_turn, options, kFourBlocks).ids);
}

TEST_P(Batch, KeepsOthersStreamingWhileItReadsALongPrompt) {
  BatchGenerator batch(model(), 2, kFourBlocks);
  batch.start(0, tiny_ids, {.max_tokens = 100});
  batch.next();
  batch.start(1, tiny_tokens(250, 1), {.max_tokens = 1});
  while (!batch.result(1).finish_reason) batch.next();
  // Eight chunks, with a step after every one or two.
  EXPECT_GE(batch.result(0).ids.size(), 4U);
  EXPECT_LE(batch.result(0).ids.size(), 9U);
}

TEST_P(Batch, GivesTheSameTokensThroughAnyComingAndGoing) {
  constexpr std::size_t kSequences = 6;
  BatchGenerator batch(model(), kSequences, kFourBlocks);
  Generator reference(model_on(device()), kFourBlocks);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::vector<Ids> expected(kSequences);
  std::int64_t reused = 0;
  for (int round = 0; round < 60; ++round) {
    const std::size_t sequence = random() % kSequences;
    const Ids prompt = tiny_tokens(1 + static_cast<int>(random() % 200), round % 5);
    GenerateOptions options{.max_tokens = 1 + static_cast<int>(random() % 40),
                            .frequency_penalty = round % 3 == 0 ? 0.5F : 0.0F,
                            .seed = random(),
                            .eos_ids = Ids{7},
                            .logprobs = round % 4 == 0};
    expected[sequence] = reference.generate(prompt, options).ids;
    options.reuse_cache = round % 7 != 0;
    batch.start(sequence, prompt, options);
    if (round % 5 == 4) batch.cancel(random() % kSequences);
    for (std::size_t steps = random() % 12; steps > 0; --steps) {
      for (const auto& piece : batch.next()) {
        const Generation& result = batch.result(piece.sequence);
        Ids wanted = expected[piece.sequence];
        const bool is_cut =
            !result.finish_reason || result.finish_reason == FinishReason::Cancelled;
        if (is_cut) wanted.resize(result.ids.size());
        ASSERT_EQ(result.ids, wanted) << "in round " << round;
        reused += result.reused_tokens;
      }
    }
  }
  EXPECT_GT(reused, 0);
}

INSTANTIATE_TEST_SUITE_P(, Batch, testing::Bool(),
                         [](const auto& test) { return test.param ? "spy" : "cpu"; });

TEST(BatchGenerator, EndsOnlyTheSequenceWhoseLogitsAreNotNumbers) {
  // Position 12 has a NaN for its embedding, which only the longer prompt reaches.
  std::vector<Weight> weights = formula_weights();
  const auto is_positions = [](const Weight& w) { return w.name.ends_with("wpe.weight"); };
  std::ranges::find_if(weights, is_positions)->values[12 * 16] = NAN;
  const auto model =
      LanguageModel::from_memory(tiny_config(), bytes_of(safetensors_of(weights)), device());
  const GenerateOptions options{.max_tokens = 8, .temperature = 0};
  BatchGenerator batch(model, 2);
  batch.start(0, tiny_tokens(10, 1), options);
  batch.start(1, Ids{1, 7, 30}, options);
  EXPECT_TRUE(fails([&] { finish(batch); }, ErrorKind::Numeric));
  EXPECT_EQ(batch.result(0).finish_reason, FinishReason::Cancelled);
  finish(batch);
  const Ids greedy = answers("tiny_gpt2").get<Ids>("greedy");
  EXPECT_EQ(batch.result(1).ids, Ids(greedy.begin(), greedy.begin() + 8));
}

TEST(BatchGenerator, CompilesNothingAfterWarmingUp) {
  SpyDevice spy({.kind = DeviceKind::DiscreteGpu});
  ModelConfig config = tiny_config();
  config.layers = 1;
  config.context = 600;
  BatchGenerator batch(tiny_model(spy.device(), {}, config), 3, {.chunk = 128});
  batch.warm_up();
  EXPECT_FALSE(spy.take_tasks().empty());
  for (int round = 0; round < 4; ++round) {
    GenerateOptions options{.repeat_penalty = round % 2 == 0 ? 1 : 1.5F, .logprobs = round > 1};
    options.prompt_logprobs = round == 3;
    for (const int sequence : {0, 1, 2}) {
      options.max_tokens = 4 << (2 * sequence);
      batch.start(sequence, tiny_tokens(sequence == 2 ? 490 : 1 + (20 * sequence), 1), options);
    }
    finish(batch);
  }
  EXPECT_EQ(spy.take_names(), std::vector<std::string>());
}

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
      generator.generate(answers("smollm2").get<Ids>("prompt_ids"), {.temperature = 0});
  Ids expected = answers("smollm2").get<Ids>("reply_ids");
  expected.pop_back();  // transformers includes the token that ends the turn.
  EXPECT_EQ(reply.ids, expected);
  EXPECT_EQ(reply.finish_reason, FinishReason::Stop);
}

}  // namespace
}  // namespace weft::test
