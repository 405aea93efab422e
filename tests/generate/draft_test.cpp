// Guessed tokens, grammars and several adapters change the way of a step, but not its tokens.

#include <weft/generate.h>

#include <cmath>

#include "nn/low_rank.h"
#include "oracle/families.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

using Ids = std::vector<std::int32_t>;

LanguageModel stories(const Device& where) {
  return LanguageModel::load(data_path("stories260K.gguf").string(), where);
}

using Drafts = DeviceTest;

TEST_P(Drafts, FromTheTextChangeNoToken) {
  WEFT_NEEDS_TEST_DATA();
  const Tokenizer tokenizer = Tokenizer::load(data_path("stories260K.gguf").string());
  std::string text;
  for (int i = 0; i < 4; ++i) text += "Tim had a big red ball. He liked to play with it. ";
  const Ids prompt = tokenizer.encode_prompt(text + "Tim had");
  const LanguageModel model = stories(device());
  Generator plain(model, tokenizer, {.context = 256});
  Generator drafting(model, tokenizer, {.context = 256, .draft_by_lookup = true});
  std::int64_t accepted = 0;
  std::int64_t drafted = 0;
  for (GenerateOptions options : std::vector<GenerateOptions>{
           {.temperature = 0},
           {.temperature = 0.6F, .top_k = 20, .seed = 3},
           {.temperature = 0, .repeat_penalty = 1.05F, .frequency_penalty = 0.1F, .logprobs = true},
           {.temperature = 0, .stop = {"play"}},
           {.temperature = 0,
            .logit_bias = {{13, -100}},
            .grammar =
                Grammar::from_schema(R"({"type": "string", "pattern": "^[A-Za-z .]{70}$"})")}}) {
    options.max_tokens = 40;
    const Generation expected = plain.generate(prompt, options);
    const Generation actual = drafting.generate(prompt, options);
    EXPECT_EQ(actual.ids, expected.ids);
    EXPECT_EQ(actual.text, expected.text);
    ASSERT_EQ(actual.predictions.size(), expected.predictions.size());
    for (std::size_t i = 0; i < actual.predictions.size(); ++i) {
      EXPECT_NEAR(actual.predictions[i].actual.logprob, expected.predictions[i].actual.logprob,
                  1e-3);
    }
    accepted += actual.accepted_tokens;
    drafted += actual.drafted_tokens;
  }
  EXPECT_GT(accepted, 0);
  EXPECT_GT(drafted, accepted);
}

INSTANTIATE_TEST_SUITE_P(, Drafts, testing::ValuesIn(full_size_devices()), device_name);

TEST(DraftModel, ChangesNoTokenAndBacksOffIfItIsWrong) {
  ModelConfig config{.layers = 12, .heads = 2, .width = 64, .context = 256, .vocabulary = 50};
  const LanguageModel model = LanguageModel::random(config, 1, device());
  config.layers = 1;
  config.width = 16;
  const LanguageModel small = LanguageModel::random(config, 2, device());
  const Ids prompt{1, 2, 3};
  const auto with_draft = [&](const GenerateOptions& options) {
    const Generation result = Generator(model, {.draft_model = small}).generate(prompt, options);
    EXPECT_EQ(result.ids, Generator(model).generate(prompt, options).ids);
    return result;
  };
  // Fresh models find all tokens about as likely, so the same draw mostly gives the same one.
  EXPECT_GT(with_draft({.max_tokens = 200, .eos_ids = Ids()}).accepted_tokens, 50);
  // The draft knows nothing of a bias.
  const Generation apart =
      with_draft({.max_tokens = 200, .logit_bias = {{7, 100}}, .eos_ids = Ids()});
  EXPECT_LT(apart.drafted_tokens, 100);
}

class EachFamily : public testing::TestWithParam<std::string> {};

TEST_P(EachFamily, DraftsItsOwnTokens) {
  const LanguageModel model = LanguageModel::load(family_path(GetParam()), device());
  const GenerateOptions options{.max_tokens = 60, .temperature = 0, .eos_ids = Ids()};
  EXPECT_EQ(Generator(model, {.draft_by_lookup = true}).generate(family_text(9), options).ids,
            Generator(model).generate(family_text(9), options).ids);
}

/// `model` with a LoRA whose matrices are all far from zero.
LanguageModel adapted(const LanguageModel& model, const nn::LoraConfig& config,
                      std::uint32_t seed) {
  LanguageModel result = model.with_lora(config);
  for (const nn::Parameter& parameter : result.parameters().list()) {
    if (parameter.spec.name.find("lora_") == std::string::npos) continue;
    parameter.variable.assign(
        random_tensor(parameter.variable.value().shape(), ++seed, model.device(), -0.3F, 0.3F));
  }
  return result;
}

TEST_P(EachFamily, GivesEachSequenceItsOwnAdapterInOneBatch) {
  const LanguageModel base = LanguageModel::load(family_path(GetParam()), device());
  const LanguageModel whole = adapted(base, {.rank = 2}, 1);
  const std::string last = nn::adapted_layers(whole.parameters()).back();
  const std::vector models{whole, adapted(base, {.rank = 3, .alpha = 1, .targets = {last}}, 500),
                           base};
  BatchGenerator batch(base, 3, {.adapters = {models[0], models[1]}});
  GenerateOptions options{
      .max_tokens = 6, .temperature = 0, .eos_ids = Ids(), .reuse_cache = true, .logprobs = true};
  const Ids prompt = family_text(70);
  std::vector<Generation> expected;
  expected.reserve(models.size());
  for (const LanguageModel& model : models)
    expected.push_back(Generator(model).generate(prompt, options));
  EXPECT_GT(std::abs(expected[0].predictions[5].actual.logprob -
                     expected[2].predictions[5].actual.logprob),
            2e-3);

  // The second round finds the others' prompts in the cache, and must not take them.
  for (std::size_t round = 0; round < 2; ++round) {
    for (std::size_t i = 0; i < 3; ++i) {
      options.adapter = i < 2 ? std::optional(i) : std::nullopt;
      batch.start((i + round) % 3, prompt, options);
    }
    while (!batch.next().empty()) {
    }
    for (std::size_t i = 0; i < 3; ++i) {
      const Generation& actual = batch.result((i + round) % 3);
      ASSERT_EQ(actual.ids, expected[i].ids) << i;
      EXPECT_NEAR(actual.predictions[5].actual.logprob, expected[i].predictions[5].actual.logprob,
                  1e-3);
    }
  }
  EXPECT_REFUSED(batch.start(0, prompt, {.adapter = 2}), "adapter");
}

INSTANTIATE_TEST_SUITE_P(, EachFamily, testing::ValuesIn(family_names()));

}  // namespace
}  // namespace weft::test
