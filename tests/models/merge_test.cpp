// What survives when an adapter is merged or a model is converted, and which base an adapter takes.

#include <weft/tokenizer.h>
#include <weft/transforms.h>

#include <set>

#include "formats/adapter_folder.h"
#include "formats/json_file.h"
#include "models/convert.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"
#include "text/definition.h"

namespace weft::test {
namespace {

constexpr std::int32_t kEndOfText = 256;
constexpr std::int32_t kEndOfTurn = 257;
constexpr std::int32_t kOtherEnd = 258;
constexpr const char* kMatrix = "model.layers.0.mlp.up_proj.weight";

Tokenizer tokenizer_with(std::int32_t end, std::string chat_template) {
  text::Definition definition = Tokenizer::train_bpe("", 257).definition();
  definition.add({{kEndOfTurn, "<|x1|>", true}, {kOtherEnd, "<|x2|>", true}});
  definition.end_of_text = end;
  definition.chat_template = std::move(chat_template);
  return Tokenizer(std::move(definition));
}

class Merging : public testing::Test {
 protected:
  Merging() { make_base("base", 1); }

  void make_base(const char* name, std::uint64_t seed) const {
    LanguageModel::random(config, seed, device()).save(path(name));
    tokenizer_with(kEndOfText, "base's").save(path(name));
  }

  /// An adapter of `base` whose Bs are uniform within ±`size`.
  void make_adapter(const char* base, float size, const nn::LoraConfig& lora = {.rank = 4}) const {
    const LanguageModel model = load(base).with_lora(lora);
    std::uint32_t seed = 0;
    for (const nn::Parameter& parameter : model.parameters().list()) {
      if (parameter.frozen || parameter.spec.name.ends_with("lora_A.weight")) continue;
      const Tensor value = parameter.variable.value();
      parameter.variable.assign(value +
                                random_tensor(value.shape(), ++seed, device(), -size, size));
    }
    model.save(path("lora"));
  }

  [[nodiscard]] std::string path(std::string_view name) const { return (temp / name).string(); }

  [[nodiscard]] LanguageModel load(const char* name, const char* adapter = nullptr) const {
    return LanguageModel::load(path(name), device(), {.adapter = adapter ? path(adapter) : ""});
  }

  void convert(const char* from, const char* to, const ModelOptions& type = {}) const {
    models::convert(path(from), path(to), {.weights = type});
  }

  [[nodiscard]] Tensor logits(const char* name) const {
    return load(name).logits(row(tiny_ids, device()));
  }

  /// How much of the adapter's update the model `merged` has, along that update. To first order
  /// this is its share of the gain over "base.gguf". The adapter belongs to `own_base`.
  [[nodiscard]] double kept_share(const char* own_base, const char* merged) const {
    convert("lora", "exact", {.dtype = DType::F32});
    const auto matrix = [&](const char* name) {
      return cast(load(name).parameters().at(kMatrix).value().dense(), DType::F64);
    };
    const Tensor update = matrix("exact") - matrix(own_base);
    return (sum((matrix(merged) - matrix("base.gguf")) * update) / sum(update * update))
        .item<double>();
  }

  /// Loading a file and adapting a loaded model check the base in different ways.
  [[nodiscard]] testing::AssertionResult is_refused_on(const char* base,
                                                       std::string_view cause) const {
    const auto by_file =
        fails([&] { std::ignore = load(base, "lora"); }, ErrorKind::InvalidFile, {cause});
    return !by_file ? by_file
                    : fails([&] { std::ignore = load(base).with_adapter(path("lora")); },
                            ErrorKind::InvalidFile, {cause});
  }

  ModelConfig config{.architecture = "llama",
                     .layers = 1,
                     .heads = 2,
                     .width = 256,
                     .hidden = 256,
                     .context = 16,
                     .vocabulary = 259,
                     .eos_ids = {kEndOfText, kOtherEnd},
                     .sampling = {.temperature = 0.5F, .top_k = 7, .top_p = 0.75F}};
  TempFolder temp;
};

// The update is a twentieth of Q8_0's step, so rounding to the nearest value keeps none of it.
TEST_F(Merging, KeepsAnUpdateFarBelowTheStepOfTheBase) {
  for (const ModelOptions& type :
       {ModelOptions{.quantization = Quantization::Q8_0}, ModelOptions{.dtype = DType::BF16}}) {
    convert("base", "base.gguf", type);
    make_adapter("base.gguf", 2e-4F);
    convert("lora", "merged.gguf", type);
    EXPECT_NEAR(kept_share("base.gguf", "merged.gguf"), 1, 0.1);
    convert("exact", "later.gguf", type);
    EXPECT_NEAR(kept_share("base.gguf", "later.gguf"), 1, 0.1) << "in two steps";
  }
}

TEST_F(Merging, RefusesFewerThanEightBitsOverAQuantisedBase) {
  const ModelOptions four_bits{.quantization = Quantization::Q4_0};
  convert("base", "base.gguf", four_bits);
  make_adapter("base.gguf", 5e-3F);
  convert("lora", "merged");
  for (const char* source : {"lora", "merged"}) {
    EXPECT_TRUE(fails([&] { convert(source, "q4.gguf", four_bits); }, ErrorKind::InvalidArgument,
                      {"q8_0"}));
  }
  EXPECT_FALSE(is_file(temp / "q4.gguf"));

  // The weights of a base that is not quantised lie anywhere between the steps.
  make_adapter("base", 5e-3F);
  convert("lora", "q4.gguf", four_bits);
  EXPECT_NEAR(kept_share("base", "q4.gguf"), 1, 0.1);
}

TEST_F(Merging, ARoundTripKeepsLogitsEndsTemplateAndSampling) {
  const auto expect_round_trip = [&](const char* source, const std::set<std::int32_t>& ends,
                                     const char* chat_template) {
    convert(source, "there.gguf");
    convert("there.gguf", "back");
    for (const char* name : {"there.gguf", "back"}) {
      SCOPED_TRACE(name);
      const ModelConfig own = load(name).config();
      EXPECT_TRUE(all_close(logits(name), logits(source), 1e-5));
      EXPECT_EQ(std::set(own.eos_ids.begin(), own.eos_ids.end()), ends);
      EXPECT_EQ(own.sampling, config.sampling);
      EXPECT_EQ(Tokenizer::load(path(name)).chat_template(), chat_template);
      EXPECT_EQ(Tokenizer::load(path(name)).end_of_text(),
                Tokenizer::load(path(source)).end_of_text());
    }
  };
  expect_round_trip("base", {kEndOfText, kOtherEnd}, "base's");
  convert("base", "base.gguf");
  for (const char* base : {"base", "base.gguf"}) {
    make_adapter(base, 0.05F, {.rank = 4, .tokens = {kEndOfTurn, 7}});
    tokenizer_with(kEndOfTurn, "adapter's").save(path("lora"));
    expect_round_trip("lora", {kEndOfText, kEndOfTurn, kOtherEnd}, "adapter's");
  }
}

TEST_F(Merging, RowsOfTokensGiveTheLossAndGradientOfAWholeTable) {
  config.tied_head = false;
  make_base("base", 1);
  convert("base", "base.gguf", {.quantization = Quantization::Q8_0});
  const nn::LoraConfig lora{.rank = 4, .tokens = {4}, .head_tokens = {30, 2}};
  EXPECT_TRUE(all_close(load("base.gguf").with_lora(lora).logits(row(tiny_ids, device())),
                        logits("base.gguf"), 0));
  make_adapter("base.gguf", 0.05F, lora);
  convert("lora", "merged", {.dtype = DType::F32});

  const auto gradient = [&](const char* name, const std::string& parameter) {
    const LanguageModel model = load(name);
    return value_and_grad(
        [&] { return model.loss(row(tiny_ids, device()), row(tiny_targets, device())); },
        {model.parameters().at(parameter).variable});
  };
  for (const auto& [table, ids] :
       {std::pair{"model.embed_tokens", lora.tokens}, {"lm_head", lora.head_tokens}}) {
    const auto [loss, rows] =
        gradient("lora", table + std::string(".token_adapter.trainable_tokens_delta"));
    const auto [expected, whole] = gradient("merged", table + std::string(".weight"));
    EXPECT_TRUE(all_close(loss, expected));
    EXPECT_TRUE(
        all_close(rows[0], take_rows(whole[0], tensor(ids, {std::ssize(ids)}, device())), 1e-3));
  }
}

TEST_F(Merging, AnAdapterTakesEveryCopyOfItsBase) {
  for (const char* architecture : {"llama", "gpt2"}) {
    config.architecture = architecture;
    make_base("base", 1);
    for (const Quantization type :
         {Quantization::Q8_0, Quantization::Q4_0, Quantization::Q4_K_M, Quantization::Q6_K}) {
      convert("base", "copy.gguf", {.quantization = type});
      convert("copy.gguf", "decoded");
      for (const auto& [own, copy] :
           {std::pair{"base", "copy.gguf"}, {"base", "decoded"}, {"copy.gguf", "base"}}) {
        make_adapter(own, 1e-3F);
        EXPECT_TRUE(load(copy, "lora").parameters().lora());
        EXPECT_TRUE(load(copy).with_adapter(path("lora")).parameters().lora());
      }
    }
  }
}

TEST_F(Merging, AnAdapterRefusesAnotherBaseAndItsOwnMerge) {
  make_adapter("base", 1e-3F);
  make_base("other", 2);
  convert("other", "other.gguf", {.quantization = Quantization::Q4_0});
  convert("lora", "merged");
  convert("lora", "merged.gguf", {.quantization = Quantization::Q8_0});
  const LanguageModel relative = load("base");
  const Variable gain = relative.parameters().at("model.norm.weight").variable;
  gain.assign(gain.value() * 1.01F);
  relative.save(path("relative"));
  for (const char* name : {"other", "other.gguf", "relative"})
    EXPECT_TRUE(is_refused_on(name, "not those")) << name;
  for (const char* name : {"merged", "merged.gguf"})
    EXPECT_TRUE(is_refused_on(name, "merged into it already")) << name;
  EXPECT_TRUE(fails([&] { convert("merged", "twice", {.adapter = path("lora")}); },
                    ErrorKind::InvalidFile, {"already"}));

  const Path file = temp / "lora" / kAdapterConfig;
  write_file(file, read_json_file(file).set("weft_any_base", true).dump());
  EXPECT_TRUE(load("relative", "lora").parameters().lora());
}

TEST_F(Merging, ATokenizerThatCannotBeReadIsNotDropped) {
  std::filesystem::rename(temp / "base/tokenizer.json", temp / "base/tekken.json");
  EXPECT_TRUE(fails([&] { convert("base", "out.gguf"); }, ErrorKind::Io, {"that Weft can read"}));
}

LanguageModel tiny_llama_with(const Weight& extra) {
  ModelConfig config = llama_config("llama3");
  config.tied_head = true;
  std::vector<Weight> weights = llama_weights(config);
  weights.push_back(extra);
  return LanguageModel::from_memory(config, bytes_of(safetensors_of(weights)), device());
}

TEST(StoredTensors, AreRefusedByNameUnlessTheyAreKnownToDoNothing) {
  const std::string bias = "model.layers.0.mlp.down_proj.bias";
  EXPECT_TRUE(fails([&] { tiny_llama_with(formula(bias, {16})); }, ErrorKind::Unsupported, {bias}));
  for (const char* name : {"model.layers.0.self_attn.rotary_emb.inv_freq", "vision_tower.w"}) {
    EXPECT_TRUE(tiny_llama_with(formula(name, {4})).config().tied_head);
  }
}

TEST(StoredTensors, AHeadOfItsOwnIsUntied) {
  ModelConfig untied = llama_config("llama3");
  untied.tied_head = false;
  const Shape shape{untied.vocabulary, untied.width};
  EXPECT_TRUE(all_close(stored_places(tiny_llama_with(formula("lm_head.weight", shape))),
                        stored_places(tiny_llama(untied, device())), 0));
  Weight copy = formula("model.embed_tokens.weight", shape);
  copy.name = "lm_head.weight";
  EXPECT_TRUE(tiny_llama_with(copy).config().tied_head);
}

}  // namespace
}  // namespace weft::test
