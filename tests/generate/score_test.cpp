#include <weft/generate.h>

#include <cmath>
#include <numeric>

#include "oracle/tiny_gpt2.h"
#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

Tensor as_tensor(const Scores& scores) {
  return tensor(scores.logprobs, {std::ssize(scores.logprobs)}, device());
}

using Scoring = DeviceTest;

TEST_P(Scoring, SlidingWindowsGiveTransformersLogprobs) {
  const LanguageModel model = tiny_model(device());
  const Scores apart = score(model, tiny_tokens(30, 2), {.context = 8});
  const std::vector<double> expected = tiny_answer("logprobs_context_8_stride_8");
  EXPECT_TRUE(all_close(as_tensor(apart), expected));
  EXPECT_NEAR(apart.loss, -std::reduce(expected.begin(), expected.end()) / 29, 1e-4);
  EXPECT_DOUBLE_EQ(apart.perplexity, std::exp(apart.loss));

  const Scores overlapping = score(model, tiny_tokens(30, 2), {.context = 8, .stride = 3});
  EXPECT_TRUE(all_close(as_tensor(overlapping), tiny_answer("logprobs_context_8_stride_3")));
}

INSTANTIATE_TEST_SUITE_P(, Scoring, testing::ValuesIn(full_size_devices()), device_name);

TEST(Score, CoversEachTokenOnceAtEveryLength) {
  const LanguageModel model = tiny_model(device());
  const std::vector<double> all = tiny_answer("logprobs_context_8_stride_3");
  for (int count = 2; count <= 14; ++count) {
    const Scores scores = score(model, tiny_tokens(count, 2), {.context = 8, .stride = 3});
    EXPECT_TRUE(all_close(as_tensor(scores), std::vector(all.begin(), all.begin() + count - 1)));
  }
}

TEST(Score, ALongWindowEqualsItsCrossEntropy) {
  ModelConfig config = tiny_config();
  config.context = 600;
  const LanguageModel model = tiny_model(device(), {}, config);
  const Ids ids = tiny_tokens(601, 1);
  const Tensor losses = cross_entropy(model.logits(row({ids.begin(), ids.end() - 1}, device())),
                                      row({ids.begin() + 1, ids.end()}, device()));
  EXPECT_TRUE(all_close(as_tensor(score(model, ids)), reshape(-losses, {600})));
}

TEST(Score, ReportsProgress) {
  std::vector<std::int64_t> calls;
  const auto progress = [&](std::int64_t done, std::int64_t total) {
    calls.insert(calls.end(), {done, total});
  };
  std::ignore = score(tiny_model(device()), tiny_tokens(30, 2), {.progress = progress});
  EXPECT_EQ(calls, (std::vector<std::int64_t>{16, 29, 29, 29}));
}

TEST(Score, RefusesWrongInput) {
  const LanguageModel model = tiny_model(device());
  const auto refuses = [&](const Ids& ids, const ScoreOptions& options, std::string_view word) {
    return fails([&] { std::ignore = score(model, ids, options); }, ErrorKind::InvalidArgument,
                 {word});
  };
  EXPECT_TRUE(refuses({1}, {}, "at least 2"));
  EXPECT_TRUE(refuses({1, 31}, {}, "31"));
  EXPECT_TRUE(refuses({1, 2}, {.context = 17}, "17"));
  EXPECT_TRUE(refuses({1, 2}, {.context = 8, .stride = 9}, "stride"));
}

TEST(Score, ReportsWeightsThatAreNotNumbers) {
  const LanguageModel model = tiny_model(device());
  const Variable& last = model.parameters().list().back().variable;
  last.assign(last.value() * NAN);
  EXPECT_TRUE(fails([&] { std::ignore = score(model, tiny_ids); }, ErrorKind::Numeric));
}

}  // namespace
}  // namespace weft::test
