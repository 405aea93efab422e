#include "generate/decoder.h"

#include "models/architecture.h"
#include "oracle/tiny_gpt2.h"
#include "support/devices.h"

namespace weft::test {
namespace {

/// The logits after `prompt`, through the KV cache.
Tensor cached_logits(const LanguageModel& model, const Ids& prompt,
                     const InferenceOptions& options) {
  const inference::Decoder decoder(model, 31, options);
  return model.architecture().logits(decoder.prefill(prompt), 31);
}

std::vector<double> logits_after(std::int64_t tokens) {
  const std::vector<double> all = tiny_answer("logits");
  return {all.begin() + (tokens - 1) * 31, all.begin() + tokens * 31};
}

std::int32_t token_of(const inference::Output& output) {
  return inference::read_tokens(output.tokens)[0];
}

using Decoder = DeviceTest;

TEST_P(Decoder, CachedLogitsAreTransformersUncachedOnes) {
  const LanguageModel model = tiny_model(device());
  for (const int tokens : {1, 5, 8}) {
    const Ids prompt(tiny_ids.begin(), tiny_ids.begin() + tokens);
    EXPECT_TRUE(all_close(cached_logits(model, prompt, {}), logits_after(tokens))) << tokens;
  }
}

TEST_P(Decoder, EachKvTypeStaysWithinItsRounding) {
  const LanguageModel model = tiny_model(device());
  for (const auto& [type, tolerance] :
       {std::pair{KvType::F16, 4e-3}, {KvType::BF16, 3e-2}, {KvType::Q8_0, 3e-2}}) {
    const Tensor logits = cached_logits(model, tiny_ids, {.chunk = 7, .kv_type = type});
    EXPECT_TRUE(all_close(logits, logits_after(8), tolerance));
    EXPECT_FALSE(all_close(logits, logits_after(8), tolerance / 1000)) << "nothing was rounded";
  }
}

TEST_P(Decoder, F16WeightsAndCacheStayClose) {
  const LanguageModel model = tiny_model(device(), {.dtype = DType::F16});
  EXPECT_TRUE(all_close(cached_logits(model, tiny_ids, {.chunk = 1}), logits_after(8), 1e-2));
  EXPECT_TRUE(all_close(cached_logits(model, tiny_ids, {.precision = Precision::Mixed}),
                        logits_after(8), 2e-2));
}

TEST_P(Decoder, ChunksOfAnySizeGiveTheSameLogits) {
  ModelConfig config = tiny_config();
  config.context = 1024;
  const Ids prompt = tiny_tokens(1024, 3);
  const Tensor uncached =
      tiny_model(test::device(), {}, config).logits(row(prompt, test::device()));
  const std::vector<double> expected = slice(uncached, 1, 1023, 1024).to_vector<double>();
  const LanguageModel model = tiny_model(device(), {}, config);
  for (const int chunk : {1, 7, 1024}) {
    EXPECT_TRUE(all_close(cached_logits(model, prompt, {.chunk = chunk}), expected)) << chunk;
  }
}

TEST_P(Decoder, StepsGoOnFarIntoTheContext) {
  ModelConfig config = tiny_config();
  config.context = 1024;
  Ids ids = tiny_tokens(509, 3);
  inference::Decoder decoder(tiny_model(device(), {}, config), 31, {});
  ids.push_back(token_of(decoder.join(0, decoder.prefill(ids), ids, {.temperature = 0}, {})));
  while (ids.size() < 520) ids.push_back(token_of(decoder.step()));

  const Tensor uncached = tiny_model(test::device(), {}, config).logits(row(ids, test::device()));
  EXPECT_EQ(Ids(ids.begin() + 509, ids.end()),
            argmax(slice(uncached, 1, 508, 519), -1).to_vector<std::int32_t>());
}

TEST_P(Decoder, AStepIsFewDispatchesInOneSubmissionAndCreatesNothing) {
  ModelConfig config = tiny_config();
  config.layers = 12;
  const LanguageModel model = tiny_model(device(), {.dtype = DType::F16}, config);
  // A sequence that is alone in a large batch costs no more.
  for (const int sequences : {1, 32}) {
    inference::Decoder decoder(model, 31, {}, sequences);
    std::ignore = decoder.join(0, decoder.prefill(Ids{1}), Ids{1}, {.top_k = 5}, {29, 30});
    const auto take_steps = [&](int count) {
      for (int i = 0; i < count; ++i) token_of(decoder.step());
      return device().stats();
    };
    const DeviceStats before = take_steps(3);
    decoder.set_blocks(0, {sequences - 1});
    const DeviceStats after = take_steps(10);
    EXPECT_EQ(after.objects, before.objects);
    EXPECT_EQ(after.bytes, before.bytes);
    if (GetParam() == "cpu") continue;
    // Five to a layer, two embeddings, the head, the draw and the bookkeeping, which takes a second
    // kernel where bindings are few.
    EXPECT_LE(after.dispatches - before.dispatches, 10 * (GetParam() == "baseline" ? 66 : 65));
    EXPECT_EQ(after.submissions - before.submissions, 10);
  }
}

INSTANTIATE_TEST_SUITE_P(, Decoder, testing::ValuesIn(full_size_devices()), device_name);

}  // namespace
}  // namespace weft::test
