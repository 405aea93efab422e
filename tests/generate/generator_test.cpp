#include <weft/generate.h>
#include <weft/optim.h>
#include <weft/tokenizer.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "oracle/answers.h"
#include "oracle/tiny_gpt2.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

const Ids prompt{1, 7, 30};
const GenerateOptions greedy{.temperature = 0};

Tokenizer letters() { return Tokenizer::characters("abcdefghijklmnopqrstuvwxyz .,!?"); }
Ids answer(std::string_view key) { return answers("tiny_gpt2").get<Ids>(key); }

using Generating = DeviceTest;

TEST_P(Generating, GreedyIsTransformersWithAndWithoutAPenalty) {
  Generator generator(tiny_model(device()));
  const GenerateOptions penalized{.temperature = 0, .repeat_penalty = 2};
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(generator.generate(prompt, greedy).ids, answer("greedy"));
    EXPECT_EQ(generator.generate(prompt, penalized).ids, answer("greedy_with_penalty_2"));
  }
}

TEST_P(Generating, ASeedDecidesTheSampleOnEveryDevice) {
  Generator generator(tiny_model(device()));
  const Ids sample = generator.generate(prompt, {.seed = 1}).ids;
  EXPECT_NE(generator.generate(prompt, {.seed = 2}).ids, sample);
  EXPECT_EQ(generator.generate(prompt, {.seed = 1}).ids, sample);
  EXPECT_EQ(Generator(tiny_model(test::device())).generate(prompt, {.seed = 1}).ids, sample);
}

TEST_P(Generating, AnyOfTheEosIdsEndsItAndLeavesNoTrace) {
  Generator generator(tiny_model(device()));
  const GenerateOptions options{.temperature = 0, .eos_ids = Ids{0, 8}};
  const Generation ended = generator.generate(prompt, options);
  EXPECT_EQ(ended.ids, Ids{10});  // The greedy text begins with 10, 8.
  EXPECT_EQ(ended.finish_reason, FinishReason::Stop);

  const Ids rest = generator.generate(Ids{1, 7, 30, 10, 8}, options).ids;
  const Ids all = answer("greedy");
  EXPECT_EQ(rest, Ids(all.begin() + 2, all.end()));
}

TEST_P(Generating, ANewPromptCreatesNothing) {
  Generator generator(tiny_model(device()));
  for (int i = 0; i < 2; ++i) generator.generate(prompt);
  const std::uint64_t objects = device().stats().objects;
  generator.generate(tiny_ids, {.temperature = 0.5F, .top_k = 3, .seed = 9});
  EXPECT_EQ(device().stats().objects, objects);
}

TEST_P(Generating, ReportsWeightsThatAreNotNumbers) {
  std::vector<Weight> weights = formula_weights();
  weights.back().values.back() = NAN;
  Generator generator(
      LanguageModel::from_memory(tiny_config(), bytes_of(safetensors_of(weights)), device()));
  EXPECT_TRUE(fails([&] { generator.generate(prompt); }, ErrorKind::Numeric));
}

INSTANTIATE_TEST_SUITE_P(, Generating, testing::ValuesIn(full_size_devices()), device_name);

TEST(Generator, FollowsAModelInTraining) {
  const LanguageModel model = tiny_model(device(), {.for_training = true});
  Generator generator(model);
  EXPECT_EQ(generator.generate(prompt, greedy).ids, answer("greedy"));

  const optim::TrainingStep step(model.parameters().variables(), [&](const Tensors& batch) {
    return model.loss(batch[0], batch[1]) / 8;
  });
  for (int i = 0; i < 30; ++i) step({{row(tiny_ids, device()), row(tiny_targets, device())}}, 0.02);
  EXPECT_EQ(generator.generate(prompt, {.max_tokens = 6, .temperature = 0}).ids,
            Ids(tiny_targets.begin() + 2, tiny_targets.end()));
}

TEST(Generator, EachFilterAtItsStrictestIsGreedy) {
  Generator generator(tiny_model(device()));
  const std::vector<GenerateOptions> strictest{
      {.temperature = 1e-40F}, {.top_k = 1}, {.top_p = 0}, {.min_p = 1}};
  for (const GenerateOptions& options : strictest) {
    EXPECT_EQ(generator.generate(prompt, options).ids, answer("greedy"));
  }
  EXPECT_EQ(generator.generate(prompt, {.top_k = INT64_MAX}).ids, generator.generate(prompt).ids);
}

TEST(Generator, EachPositionDrawsAfresh) {
  ModelConfig config = tiny_config();
  config.context = 512;
  Generator generator(tiny_model(device(), {}, config));
  // So hot that the 31 tokens are equally likely: 16 of each are expected.
  const Ids ids = generator.generate(prompt, {.max_tokens = 496, .temperature = 1e4F}).ids;
  double chi_square = 0;
  for (int id = 0; id < 31; ++id) chi_square += std::pow(std::ranges::count(ids, id) - 16, 2) / 16;
  EXPECT_LT(chi_square, 59.7);  // The 99.9th percentile for 30 degrees of freedom.
}

TEST(Generator, StaysWithinTheContext) {
  ModelConfig config = tiny_config();
  config.context = 1024;
  Generator generator(tiny_model(device(), {}, config), {.context = 512});
  EXPECT_TRUE(
      fails([&] { generator.start(Ids(513)); }, ErrorKind::InvalidArgument, {"513", "512"}));
  for (const auto& [given, room] : {std::pair{510, 2U}, {512, 0U}, {5, 10U}}) {
    const Generation generation = generator.generate(Ids(given), {.max_tokens = 10});
    EXPECT_EQ(generation.ids.size(), room);
    EXPECT_EQ(generation.finish_reason, FinishReason::Length);
  }
  EXPECT_TRUE(fails([] { const Generator longer(tiny_model(device()), {.context = 17}); },
                    ErrorKind::InvalidArgument, {"17", "16"}));
}

TEST(Generator, UsesTheModelsBosAndEos) {
  EXPECT_TRUE(fails([] { Generator(tiny_model(device())).start({}); }, ErrorKind::InvalidArgument,
                    {"empty"}));
  ModelConfig config = tiny_config();
  config.bos_id = 4;
  config.eos_ids = {8};
  Generator generator(tiny_model(device(), {}, config));
  EXPECT_EQ(generator.generate({}).ids, generator.generate(Ids{4}).ids);
  EXPECT_EQ(generator.generate(prompt, greedy).ids, Ids{10});
  EXPECT_EQ(generator.generate(prompt, {.temperature = 0, .eos_ids = Ids{}}).ids, answer("greedy"));
}

TEST(Generator, StreamsUpToAStopStringAcrossTokens) {
  Generator generator(tiny_model(device()), letters());
  GenerateOptions options{.temperature = 5};
  const std::string whole = generator.generate(prompt, options).text;
  ASSERT_EQ(whole, letters().decode(generator.result().ids));

  options.stop = {whole.substr(1, 2) + "#", whole.substr(6, 3)};
  generator.start(prompt, options);
  std::string streamed;
  while (const auto text = generator.next()) streamed += *text;
  EXPECT_EQ(streamed, whole.substr(0, 6));
  EXPECT_EQ(generator.result().text, streamed);
  EXPECT_EQ(generator.result().finish_reason, FinishReason::Stop);

  options.stop = {whole.substr(10) + "#"};
  EXPECT_EQ(generator.generate(prompt, options).text, whole);
}

TEST(Generator, CanBeCancelledFromAnotherThreadAndStartedAgain) {
  Generator generator(tiny_model(device()));
  generator.start(prompt, greedy);
  EXPECT_TRUE(generator.next());
  std::thread([&] { generator.cancel(); }).join();
  EXPECT_FALSE(generator.next());
  EXPECT_EQ(generator.result().ids, Ids{10});
  EXPECT_EQ(generator.result().finish_reason, FinishReason::Cancelled);
  EXPECT_EQ(generator.generate(prompt, greedy).ids, answer("greedy"));
}

TEST(Generator, NeverDrawsFromAPaddedVocabulary) {
  WEFT_NEEDS_TEST_DATA();
  ModelConfig config = tiny_config();
  config.vocabulary = 50304;
  // With no gain in the last norm, a token's logit is its embedding times that norm's bias.
  std::vector<Weight> weights = formula_weights(config);
  std::ranges::fill(weights[weights.size() - 2].values, 0);
  std::ranges::fill(weights.back().values, 1);
  std::fill_n(weights.front().values.begin() + 50300 * 16, 16, 10);
  const auto model =
      LanguageModel::from_memory(config, bytes_of(safetensors_of(weights)), device());
  EXPECT_EQ(Generator(model).generate(prompt).ids, Ids(13, 50300));

  Generator generator(model, Tokenizer::load(data_path("gpt2-tokenizer").string()));
  EXPECT_LT(std::ranges::max(generator.generate(prompt).ids), 50257);
  EXPECT_LT(std::ranges::max(generator.generate(prompt, greedy).ids), 50257);
}

TEST(Generator, RefusesWrongInput) {
  Generator generator(tiny_model(device()));
  EXPECT_TRUE(fails([&] { generator.next(); }, ErrorKind::InvalidArgument, {"start"}));
  const auto refuses = [&](const Ids& ids, const GenerateOptions& options, std::string_view word) {
    return fails([&] { generator.start(ids, options); }, ErrorKind::InvalidArgument, {word});
  };
  EXPECT_TRUE(refuses({1, 31}, {}, "31"));
  EXPECT_TRUE(refuses({-1}, {}, "-1"));
  EXPECT_TRUE(refuses(prompt, {.max_tokens = -1}, "tokens"));
  EXPECT_TRUE(refuses(prompt, {.temperature = NAN}, "temperature"));
  EXPECT_TRUE(refuses(prompt, {.top_k = -1}, "Top-k"));
  EXPECT_TRUE(refuses(prompt, {.top_p = 1.5F}, "Top-p"));
  EXPECT_TRUE(refuses(prompt, {.min_p = -1}, "Min-p"));
  EXPECT_TRUE(refuses(prompt, {.repeat_penalty = 0}, "penalty"));
  EXPECT_TRUE(refuses(prompt, {.stop = {"x"}}, "tokenizer"));
}

}  // namespace
}  // namespace weft::test
