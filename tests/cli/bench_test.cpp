#include "program.h"

namespace weft::test {
namespace {

Json bench(Arguments flags) {
  flags.insert(flags.end(), {"--warmup-seconds", "0", "--seconds", "0"});
  return run_json(TinyModel().on_cpu("bench", flags));
}

TEST(Bench, CountsTheTokensOfEachKindOfWork) {
  const Json decode = bench({"decode", "--type", "f16"});
  const Json prefill = bench({"prefill", "--context", "9"});
  const Json train = bench({"train", "--batch", "3", "--context", "8"});
  for (const Json& result : {decode, prefill, train}) {
    EXPECT_GT(result.get<double>("dispatches"), 0);
    EXPECT_GT(result.get<double>("peak_bytes"), 0);
  }
  const auto tokens_per_unit = [](const Json& result) {
    return result.get<double>("tokens_per_second") * result.get<double>("seconds");
  };
  EXPECT_EQ(decode.at("tokens"), 15);
  EXPECT_NEAR(tokens_per_unit(decode), 1, 1e-9);
  EXPECT_NEAR(tokens_per_unit(prefill), 8, 1e-9);
  EXPECT_NEAR(tokens_per_unit(train), 24, 1e-9);
}

TEST(Bench, DecodesAfterADepthWithoutFeedingItAgain) {
  const Json deep = bench({"decode", "--depth", "10"});
  EXPECT_EQ(deep.at("tokens"), 5);
  EXPECT_EQ(deep.at("dispatches"), bench({"decode", "--context", "6"}).at("dispatches"));
}

TEST(Bench, ProfilesOneMoreStepAfterTheTimedOnes) {
  const Json result = bench({"train", "--batch", "2", "--profile"});
  double calls = 0;
  for (const Json& kernel : result.at("profile").items()) calls += kernel.get<double>("calls");
  EXPECT_EQ(calls, result.get<double>("dispatches"));
}

TEST(Bench, WeightsTheProductsOfAStepByTheirFlops) {
  for (const std::string precision : {"f32", "mixed"}) {
    const Json result = bench({"matmul", "--batch", "2", "--precision", precision});
    EXPECT_EQ(result.at("shapes").items().size(), 15);
    // Six operations per token and weight: 12 w² in the block, and 64 padded rows of classifier.
    EXPECT_NEAR(result.get<double>("tflops") * 1e12 * result.get<double>("seconds"),
                6 * 32 * (12 * 16 * 16 + 64 * 16), 1e-3);
  }
}

TEST(Bench, MakesRandomWeightsForAPreset) {
  const Outcome outcome = run_weft({"bench", "prefill", "--preset", "char-small", "--device", "cpu",
                                    "--warmup-seconds", "0.01", "--seconds", "0.01"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(outcome.out.starts_with("tokens/s")) << outcome.out;
}

TEST(Bench, RefusesWhatItCannotMeasure) {
  EXPECT_TRUE(refuses({"bench"}, 2, {"work"}));
  EXPECT_TRUE(refuses({"bench", "fly"}, 2, {"fly", "decode"}));
  EXPECT_TRUE(refuses({"bench", "train", "--preset", "gpt5"}, 2, {"gpt5", "gpt2-xl"}));
  EXPECT_TRUE(refuses({"bench", "train", "--preset", "char", "--model", "m"}, 2, {"not both"}));
  EXPECT_TRUE(refuses({"bench", "decode", "--batch", "2"}, 2, {"--batch"}));
  EXPECT_TRUE(refuses({"bench", "train", "--type", "f16"}, 2, {"--precision mixed"}));
  EXPECT_TRUE(refuses(TinyModel().on_cpu("bench", {"train", "--context", "17"}), 1, {"17", "16"}));
}

}  // namespace
}  // namespace weft::test
