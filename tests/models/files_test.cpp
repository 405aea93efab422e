#include "support/files.h"

#include <weft/optim.h>

#include <algorithm>

#include "formats/json.h"
#include "formats/safetensors.h"
#include "oracle/tiny_gpt2.h"
#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

Json minimal_config() {
  return Json::parse(R"({"n_layer": 2, "n_head": 2, "n_embd": 16, "vocab_size": 31})", "test");
}

/// A model's folder, which a test edits before it loads it.
class ModelFolder : public testing::Test {
 protected:
  [[nodiscard]] LanguageModel load() const {
    folder.write("config.json", config.dump());
    if (!weights.empty()) folder.write("model.safetensors", safetensors_of(weights));
    return LanguageModel::load(folder.path().string(), device());
  }

  [[nodiscard]] testing::AssertionResult is_refused(
      ErrorKind kind, std::initializer_list<std::string_view> words) const {
    return fails([&] { std::ignore = load(); }, kind, words);
  }

  static Tensor logits(const LanguageModel& model) { return model.logits(row(tiny_ids, device())); }
  static testing::AssertionResult is_tiny_gpt2(const LanguageModel& model) {
    return all_close(logits(model), tiny_answer("logits"));
  }

  void add_head(float factor) {
    Weight head = weights.front();
    head.name = "lm_head.weight";
    for (float& value : head.values) value *= factor;
    weights.push_back(head);
  }

  TempFolder folder;
  Json config = minimal_config().set("n_positions", 16);
  std::vector<Weight> weights = formula_weights();
};

TEST_F(ModelFolder, LoadsAsTransformersSavesIt) { EXPECT_TRUE(is_tiny_gpt2(load())); }

TEST_F(ModelFolder, LoadsWithOldNamesAndStoredMasks) {
  for (Weight& weight : weights) weight.name.erase(0, weight.name.find('.') + 1);
  weights.push_back({"h.0.attn.bias", {1, 1, 16, 16}, std::vector<float>(256, 1)});
  weights.push_back({"h.0.attn.masked_bias", {}, {-10000}});
  config = minimal_config().set("n_ctx", 16);
  EXPECT_TRUE(is_tiny_gpt2(load()));
}

TEST_F(ModelFolder, ATiedHeadMayBeStoredBesideOrInsteadOfTheEmbedding) {
  add_head(1);
  EXPECT_TRUE(is_tiny_gpt2(load()));
  weights.erase(weights.begin());
  EXPECT_TRUE(is_tiny_gpt2(load()));
}

TEST_F(ModelFolder, AnUntiedHeadMustBeStoredAndIsUsed) {
  config.set("tie_word_embeddings", false);
  EXPECT_TRUE(is_refused(ErrorKind::InvalidFile, {"lm_head.weight"}));
  add_head(-2);
  EXPECT_TRUE(all_close(logits(load()) / -2, tiny_answer("logits")));
}

TEST_F(ModelFolder, OnlyTheIndexDecidesAmongShards) {
  Json places = Json::object();
  for (std::size_t i = 0; i < weights.size(); ++i)
    places.set(weights[i].name, i < 5 ? "first.safetensors" : "second.safetensors");
  folder.write("model.safetensors.index.json", Json::object({{"weight_map", places}}).dump());
  folder.write("first.safetensors", safetensors_of({weights.begin(), weights.begin() + 5}));
  const std::string second = safetensors_of({weights.begin() + 5, weights.end()});
  std::ranges::fill(weights.front().values, 0);
  folder.write("stale.safetensors", safetensors_of(weights));
  weights.clear();

  EXPECT_TRUE(is_refused(ErrorKind::Io, {"second.safetensors"}));
  folder.write("second.safetensors", second);
  EXPECT_TRUE(is_tiny_gpt2(load()));
}

TEST_F(ModelFolder, AConfigMustFitItsWeights) {
  config.set("n_layer", 3);
  EXPECT_TRUE(is_refused(ErrorKind::InvalidFile, {"h.2.ln_1.weight"}));
  config.set("n_layer", 1);
  EXPECT_TRUE(is_refused(ErrorKind::InvalidFile, {"more than", "1 layers"}));
  config.set("n_layer", 2).set("vocab_size", 16000000);
  EXPECT_TRUE(is_refused(ErrorKind::InvalidFile, {"wte.weight", "[31, 16]", "[16000000, 16]"}));
}

TEST_F(ModelFolder, UnsupportedSettingsAreRefusedByName) {
  const Json plain = config;
  const Json settings = Json::parse(R"({
    "model_type": "t5", "activation_function": "relu", "scale_attn_weights": false,
    "scale_attn_by_inverse_layer_idx": true, "add_cross_attention": true,
    "pruned_heads": {"0": [1]}, "quantization_config": {"bits": 4}})",
                                    "test");
  for (const Json& setting : settings.members()) {
    config = Json(plain).set(setting.key(), setting);
    EXPECT_TRUE(is_refused(ErrorKind::Unsupported, {"config.json", setting.key()}));
  }
}

TEST_F(ModelFolder, ImpossibleSizesAreRefused) {
  config.set("n_head", 3);
  EXPECT_TRUE(is_refused(ErrorKind::InvalidFile, {"config.json", "16", "3 heads"}));
  config.set("n_head", 0);
  EXPECT_TRUE(is_refused(ErrorKind::InvalidFile, {"heads", "not 0"}));
  config.set("n_head", "two");
  EXPECT_TRUE(is_refused(ErrorKind::InvalidFile, {"n_head"}));
}

TEST_F(ModelFolder, SettingsBeyondTheLimitsAreRefused) {
  config.set("n_layer", 1'000'000'000);
  EXPECT_TRUE(is_refused(ErrorKind::InvalidFile, {"layers", "1 to 1024"}));
  config.set("n_layer", 2).set("eos_token_id", Json::array(Ids(1025, 1)));
  EXPECT_TRUE(is_refused(ErrorKind::InvalidFile, {"at most 1024 end-of-text ids"}));
  config.set("eos_token_id", 1);
  folder.write("generation_config.json", R"({"top_p": -1})");
  EXPECT_TRUE(is_refused(ErrorKind::InvalidFile, {"generation_config.json", "top_p"}));
}

TEST(ModelConfig, RefusesRopeSettingsThatOverflowTogether) {
  ModelConfig config = ModelConfig::preset("modern");
  config.rope = {.scaling = RopeConfig::Scaling::Linear, .factor = 1e-310};
  EXPECT_REFUSED(config.validate(), "RoPE frequencies");
  config.rope = {.attention_factor = 1e300};
  EXPECT_REFUSED(config.validate(), "attention factor");
}

TEST_F(ModelFolder, OtherPathsAreExplained) {
  const auto load_from = [](const Path& path) {
    return [path] { std::ignore = LanguageModel::load(path.string(), device()); };
  };
  EXPECT_TRUE(fails(load_from(folder.path()), ErrorKind::Io, {"no config.json"}));
  EXPECT_TRUE(fails(load_from(folder.write("file", "")), ErrorKind::InvalidFile, {"not a folder"}));
}

TEST_F(ModelFolder, EndOfTextIdsComeFromBothConfigs) {
  config.set("bos_token_id", 50256).set("eos_token_id", 3);
  folder.write("generation_config.json", R"({"eos_token_id": [3, 9, 50256]})");
  const ModelConfig loaded = load().config();
  EXPECT_EQ(loaded.bos_id, -1);
  EXPECT_EQ(loaded.eos_ids, (Ids{3, 9}));
}

TEST_F(ModelFolder, SavesTransformersTensorsFromEitherLayout) {
  for (const bool for_training : {false, true}) {
    const LanguageModel model = tiny_model(device(), {.for_training = for_training});
    const optim::Optimizer packing(model.parameters().variables());
    model.save((folder / "new/model").string());

    const Safetensors saved = Safetensors::open(folder / "new/model");
    ASSERT_EQ(saved.tensors().size(), weights.size());
    for (const Weight& weight : weights) {
      const StoredTensor& stored = saved.at(weight.name);
      EXPECT_EQ(stored.shape, weight.shape);
      EXPECT_TRUE(std::ranges::equal(stored.bytes, std::as_bytes(std::span(weight.values))));
    }
    EXPECT_EQ(LanguageModel::load((folder / "new/model").string(), device()).config(),
              tiny_config());
  }
}

TEST_F(ModelFolder, AnF16ModelKeepsItsVectorsInF32) {
  const LanguageModel model = tiny_model(device(), {.dtype = DType::F16});
  model.save(folder.path().string());
  const Safetensors saved = Safetensors::open(folder.path());
  for (const StoredTensor& stored : saved.tensors()) {
    EXPECT_EQ(stored.type, stored.shape.size() == 2 ? "F16" : "F32") << stored.name;
  }
  EXPECT_TRUE(
      all_close(logits(LanguageModel::load(folder.path().string(), device())), logits(model)));
}

TEST_F(ModelFolder, AFailedSaveKeepsTheEarlierModel) {
  WEFT_NEEDS_POSIX("limit on a file's size");
  std::ignore = load();
  const LanguageModel other = LanguageModel::random(ModelConfig::preset("char-small"), 1, device());
  {
    const FullDisk disk(4096);
    EXPECT_TRUE(fails([&] { other.save(folder.path().string()); }, ErrorKind::Io));
  }
  EXPECT_TRUE(is_tiny_gpt2(LanguageModel::load(folder.path().string(), device())));
}

TEST(ModelConfig, PresetsHaveThePublishedSizes) {
  EXPECT_EQ(ModelConfig::preset("gpt2").parameter_count(), 124'439'808);
  EXPECT_EQ(ModelConfig::preset("gpt2-medium").parameter_count(), 354'823'168);
  EXPECT_EQ(ModelConfig::preset("gpt2-large").parameter_count(), 774'030'080);
  EXPECT_EQ(ModelConfig::preset("gpt2-xl").parameter_count(), 1'557'611'200);
  EXPECT_TRUE(fails([] { std::ignore = ModelConfig::preset("gpt5"); }, ErrorKind::InvalidArgument,
                    {"gpt5", "char-small"}));
}

TEST(ModelConfig, SurvivesJson) {
  ModelConfig config = ModelConfig::preset("gpt2");
  config.hidden = 1000;
  config.norm_epsilon = 1e-6F;
  config.tied_head = false;
  config.eos_ids = {5, 6};
  EXPECT_EQ(ModelConfig::from_json(config.to_json()), config);
}

}  // namespace
}  // namespace weft::test
