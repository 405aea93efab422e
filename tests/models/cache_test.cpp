#include "models/cache.h"

#include <weft/generate.h>

#include "oracle/families.h"
#include "support/devices.h"

namespace weft::test {
namespace {

using Ids = std::vector<std::int32_t>;

TEST(Cache, HoldsOnlyTheWindowOfAWindowedLayer) {
  const auto bytes = [](std::int64_t window, std::int64_t positions) {
    return models::Cache({{.shape = {2, 8}, .window = window}},
                         {.positions = positions, .chunk = 64}, DType::F32, device())
        .bytes();
  };
  constexpr std::uint64_t kToken = sizeof(float) * 2 * 2 * 8;
  EXPECT_EQ(bytes(0, 8192), 8192 * kToken);
  EXPECT_EQ(bytes(128, 8192), bytes(128, 65536));
  // The window, a chunk, and a block that each has only begun.
  EXPECT_LE(bytes(128, 8192), (128 + 64 + 64) * kToken);
}

using CannotRewind = testing::TestWithParam<std::string>;

// A template may rewrite the end of the last prompt and the reply, as Qwen's does with reasoning.
TEST_P(CannotRewind, ButReusesEarlierTurns) {
  const LanguageModel model =
      LanguageModel::load(family_path(GetParam()), device(), {.dtype = DType::F32});
  const InferenceOptions options{.context = 512, .chunk = 32};
  Generator chat(model, options);
  Generator fresh(model, options);
  Ids prompt = family_text(140);
  std::int64_t settled = 0;
  for (int turn = 0; turn < 4; ++turn) {
    const Generation reply = chat.generate(
        prompt, {.max_tokens = 9, .temperature = 0, .reuse_cache = true, .logprobs = true});
    const Generation expected =
        fresh.generate(prompt, {.max_tokens = 9, .temperature = 0, .logprobs = true});
    EXPECT_EQ(reply.ids, expected.ids) << turn;
    EXPECT_NEAR(reply.predictions.at(0).actual.logprob, expected.predictions.at(0).actual.logprob,
                1e-4);
    EXPECT_GE(reply.reused_tokens, settled - (2 * models::Cache::kBlockSize)) << turn;

    if (turn % 2 == 0) {
      prompt.resize(prompt.size() - 3);
    } else {
      prompt.insert(prompt.end(), reply.ids.begin(), reply.ids.end());
    }
    settled = std::ssize(prompt);
    const Ids question = family_text(70, turn + 1);
    prompt.insert(prompt.end(), question.begin(), question.end());
  }
}

INSTANTIATE_TEST_SUITE_P(, CannotRewind, testing::Values("qwen3_5", "lfm2", "gemma4_e", "gpt_oss"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace weft::test
