// Adapters that leave the folder, the format or the program in which they were made.

#include <weft/generate.h>

#include "formats/adapter_folder.h"
#include "formats/hub.h"
#include "formats/json_file.h"
#include "models/convert.h"
#include "models/origin.h"
#include "oracle/families.h"
#include "oracle/tiny_llama.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/files.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

/// As if it had been trained.
LanguageModel with_random_lora(const LanguageModel& base, const nn::LoraConfig& config) {
  const LanguageModel model = base.with_lora(config);
  std::uint32_t seed = 0;
  for (const Variable& variable : model.parameters().trainable()) {
    variable.assign(variable.value() +
                    random_tensor(variable.value().shape(), ++seed, device()) * 0.1);
  }
  return model;
}

Tensor scores(const LanguageModel& model) { return family_scores(model, 8); }

class Travel : public testing::Test {
 protected:
  /// Saves the tiny Llama of this name. "llama3" has a tied head.
  LanguageModel base(const char* name) const {
    tiny_llama(llama_config(name), device()).save(path("base"));
    return LanguageModel::load(path("base"), device());
  }

  [[nodiscard]] std::string path(const char* name) const { return (folder / name).string(); }
  [[nodiscard]] LanguageModel load(const char* name) const {
    return LanguageModel::load(path(name), device());
  }

  TempFolder folder;
};

TEST_F(Travel, EveryKindOfAdapterSurvivesSavingAndMerging) {
  for (const char* name : {"llama2", "llama3"}) {
    const LanguageModel plain = base(name);
    for (const nn::LoraConfig& config :
         std::vector<nn::LoraConfig>{{.rank = 2, .targets = {"embed_tokens", "v_proj"}},
                                     {.rank = 2, .targets = {"lm_head"}},
                                     {.rank = 2, .whole = {"embed_tokens", "norm", "o_proj"}},
                                     {.rank = 2, .whole = {"lm_head"}, .added_tokens = 2},
                                     {.rank = 2, .tokens = {3, 32}, .added_tokens = 2}}) {
      if (config.added_tokens == 0) {
        EXPECT_TRUE(all_close(scores(plain.with_lora(config)), scores(plain), 1e-5));
      }
      const LanguageModel model = with_random_lora(plain, config);
      EXPECT_EQ(model.config().vocabulary, 31 + config.added_tokens);
      EXPECT_FALSE(all_close(scores(model), scores(plain), 1e-2));
      const Tensor ids = row(tiny_ids, device());
      const Tensor targets = row(tiny_targets, device());
      EXPECT_TRUE(all_close(model.token_losses(ids, targets),
                            cross_entropy(model.logits(ids), targets), 1e-4));
      model.save(path("adapter"));
      for (const char* out : {"merged", "merged.gguf"}) models::convert(path("adapter"), path(out));
      for (const char* saved : {"adapter", "merged", "merged.gguf"})
        EXPECT_TRUE(all_close(load(saved).logits(ids), model.logits(ids), 1e-4)) << name << saved;
    }
  }
}

TEST_F(Travel, AdaptersOfTheTablesShareABatch) {
  const LanguageModel plain = base("llama3");
  const std::vector adapters{with_random_lora(plain, {.rank = 3, .targets = {"embed_tokens"}}),
                             with_random_lora(plain, {.rank = 2, .targets = {"lm_head"}})};
  Generator both(plain, {.adapters = adapters});
  for (const std::size_t i : {0, 1}) {
    GenerateOptions options{.max_tokens = 4, .temperature = 0, .logprobs = true};
    const Generation alone = Generator(adapters[i]).generate(tiny_ids, options);
    options.adapter = i;
    EXPECT_NEAR(both.generate(tiny_ids, options).predictions[3].actual.logprob,
                alone.predictions[3].actual.logprob, 1e-4);
  }
  EXPECT_TRUE(fails([&] { Generator(plain, {.adapters = {plain.with_lora({.whole = {"norm"}})}}); },
                    ErrorKind::InvalidArgument, {"whole modules"}));
}

TEST_F(Travel, EachFamilysAdapterComesBackFromGguf) {
  for (const std::string& name : family_names()) {
    SCOPED_TRACE(name);
    const LanguageModel plain = LanguageModel::load(family_path(name), device());
    const std::vector<std::int32_t> tokens(plain.config().tied_head ? 0 : 1, family_text(2)[1]);
    const LanguageModel model =
        with_random_lora(plain, {.rank = 2, .alpha = 3, .tokens = tokens, .head_tokens = tokens});
    model.save(path("adapter"));
    models::convert_adapter(path("adapter"), path("a.gguf"));
    EXPECT_TRUE(all_close(scores(plain.with_adapter(path("a.gguf"))), scores(model), 1e-4));
  }
}

TEST_F(Travel, WhatLlamaCppCouldNotRunIsNotWrittenForIt) {
  const LanguageModel tied = base("llama3");
  for (const nn::LoraConfig& config : std::vector<nn::LoraConfig>{
           {.targets = {"lm_head"}}, {.tokens = {3}}, {.whole = {"norm"}}, {.added_tokens = 1}}) {
    with_random_lora(tied, config).save(path("adapter"));
    EXPECT_TRUE(fails([&] { models::convert_adapter(path("adapter"), path("a.gguf")); },
                      ErrorKind::Unsupported, {"llama.cpp", "merge"}));
  }
  with_random_lora(tied, {}).save(path("adapter"));
  models::convert_adapter(path("adapter"), path("a.gguf"));
  EXPECT_TRUE(fails([&] { std::ignore = load("a.gguf"); }, ErrorKind::InvalidFile, {"`adapter`"}));
  EXPECT_TRUE(fails([&] { std::ignore = base("llama2").with_adapter(path("a.gguf")); },
                    ErrorKind::InvalidFile, {"does not fit"}));
}

TEST_F(Travel, ABaseThatHasMovedWithItsAdapterIsFound) {
  create_folder(folder / "old/models");
  std::ignore = base("llama2");
  models::convert(path("base"), path("old/models/base.gguf"));
  const LanguageModel model = with_random_lora(load("old/models/base.gguf"), {});
  model.save(path("old/runs/first"));
  fs::rename(folder / "old", folder / "new");
  EXPECT_TRUE(all_close(scores(load("new/runs/first")), scores(model), 1e-6));
}

TEST_F(Travel, PeftIsToldTheHubsModelWhileWeftKeepsTheGguf) {
  const ScopedVariable offline("HF_HUB_OFFLINE", "1");
  const char* cached = "models--owner--name/snapshots/0";
  tiny_llama(llama_config("llama2"), device()).save(path(cached));
  models::convert(path(cached), path("base.gguf"));
  load("base.gguf").with_lora({}).save(path("adapter"));
  EXPECT_EQ(read_json_file(folder / "adapter" / kAdapterConfig).at(kAdapterBaseKey), "owner/name");
  EXPECT_EQ(resolve_base(folder / "adapter"), folder / "base.gguf");

  models::convert(path("adapter"), path("merged.gguf"));
  load("merged.gguf").with_lora({}).save(path("adapter"));
  EXPECT_EQ(read_json_file(folder / "adapter" / kAdapterConfig).at(kAdapterBaseKey),
            (folder / "merged.gguf").generic_string());
}

TEST(Origin, IsNeverTheParentOfAFineTune) {
  GgufMetadata metadata;
  metadata.set_text("general.base_model.0.repo_url", "https://huggingface.co/Qwen/Qwen2.5-7B");
  metadata.set_text("general.name", "Qwen2.5 7B");
  EXPECT_EQ(models::origin_in(metadata), "Qwen/Qwen2.5-7B");
  metadata.set_text("general.name", "Qwen2.5 7B Instruct");
  EXPECT_EQ(models::origin_in(metadata), "");
  metadata.set_text("general.source.url", "https://huggingface.co/Qwen/Qwen2.5-7B-Instruct/");
  EXPECT_EQ(models::origin_in(metadata), "Qwen/Qwen2.5-7B-Instruct");
}

}  // namespace
}  // namespace weft::test
