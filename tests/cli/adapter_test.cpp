#include <weft/language_model.h>

#include "program.h"
#include "support/devices.h"

namespace weft::test {
namespace {

/// A model, and beside it an adapter that changes what it says and has no tokenizer.
class AdapterFlag : public testing::Test {
 protected:
  AdapterFlag() {
    const LanguageModel model = LanguageModel::load(base.path(), device()).with_lora({.rank = 2});
    std::uint32_t seed = 0;
    for (const Variable& matrix : model.parameters().trainable()) {
      matrix.assign(random_tensor(matrix.value().shape(), ++seed, device()));
    }
    model.save(lora);
  }

  static Json run(const std::string& command, const std::string& model, Arguments flags) {
    flags.insert(flags.begin(), {command, "--device", "cpu", "--model", model});
    return run_json(flags);
  }

  static double loss(const std::string& model, Arguments flags = {}) {
    flags.insert(flags.end(), {"--text", "a bad face"});
    return run("score", model, flags).get<double>("loss");
  }

  const TinyModel base;
  const TempFolder temp;
  const std::string lora = (temp / "lora").string();
  const std::string merged = (temp / "merged.gguf").string();
};

TEST_F(AdapterFlag, MeansWhatTheAdaptersFolderMeansAsAModel) {
  EXPECT_EQ(loss(base.path(), {"--adapter", lora, "--type", "f32"}), loss(lora));
  EXPECT_NE(loss(base.path()), loss(lora));
  EXPECT_EQ(
      run("generate", base.path(), {"--prompt", "a", "--seed", "1", "--adapter", lora}).at("text"),
      run("generate", lora, {"--prompt", "a", "--seed", "1"}).at("text"));
  EXPECT_EQ(run_json({"tokenize", "--model", lora, "--text", "ab"}).at("ids"), Json::array({1, 2}));

  const Json facts = run_json({"inspect", "--model", lora});
  EXPECT_EQ(facts.at("base"), base.path());
  EXPECT_EQ(facts.at("rank"), 2);
  EXPECT_EQ(facts.at("tensors").items().size(), 8U);
}

TEST_F(AdapterFlag, IsMergedByConvertAndOnlyOnce) {
  ASSERT_EQ(run_weft({"convert", "--model", lora, "--type", "BF16", "--out", merged}).status, 0);
  EXPECT_NEAR(loss(merged), loss(lora), 1e-2);
  EXPECT_TRUE(
      refuses({"score", "--model", merged, "--adapter", lora, "--text", "ab", "--device", "cpu"}, 1,
              {"merged into it already"}));
}

TEST_F(AdapterFlag, IsNotMergedOverTheModelOfARun) {
  const Path run = temp.write("run/run.json", "{}").parent_path();
  EXPECT_TRUE(refuses({"convert", "--model", lora, "--out", run.string(), "--overwrite"}, 1,
                      {"training run"}));
}

TEST_F(AdapterFlag, RefusesWhatItCannotMean) {
  EXPECT_TRUE(refuses({"convert", "--model", lora, "--out", base.path(), "--overwrite"}, 1,
                      {"is the input"}));
  EXPECT_TRUE(
      refuses({"convert", "--model", base.path(), "--adapter", lora, "--out", lora, "--overwrite"},
              1, {"is the input"}));
  EXPECT_TRUE(
      refuses({"convert", "--preset", "char", "--adapter", lora, "--out", merged}, 2, {"--model"}));
  EXPECT_TRUE(
      refuses({"convert", "--model", base.path(), "--adapter", base.path(), "--out", merged}, 1,
              {"adapter_config.json"}));
  EXPECT_TRUE(refuses({"convert", "--model", lora, "--adapter", lora, "--out", merged}, 1,
                      {"adapter itself"}));
}

}  // namespace
}  // namespace weft::test
