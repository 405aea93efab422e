// Folders that have no tokenizer.json, against what older_tokenizers.py got from transformers.

#include <weft/chat.h>

#include "oracle/answers.h"
#include "oracle/older_tokenizers.h"
#include "support/expect_error.h"
#include "support/files.h"
#include "text/cases.h"
#include "text/definition.h"

namespace weft::test {
namespace {

class OlderFiles : public testing::TestWithParam<std::string> {
 protected:
  void write(std::string_view name) const {
    const Json& own = answers("older_tokenizers").at(name);
    for (const auto& [file, contents] : vocabulary_files(own.get<std::string>("vocabulary")))
      folder.write(file, contents);
    for (const Json& file : own.at("settings").members()) folder.write(file.key(), file.dump());
  }

  [[nodiscard]] Tokenizer load() const { return Tokenizer::load(folder.path().string()); }

  TempFolder folder;
};

TEST_P(OlderFiles, GiveTheIdsOfTransformersInEveryFormat) {
  write(GetParam());
  const Json& expected = answers("older_tokenizers").at(GetParam());
  const auto texts = answers("older_tokenizers").get<std::vector<std::string>>("texts");
  for (const Tokenizer& tokenizer : {load(), through_folder(load()), through_gguf(load())}) {
    for (std::size_t i = 0; i < texts.size(); ++i) {
      EXPECT_EQ(tokenizer.encode(texts[i], SpecialTokens::Parse),
                expected.at("ids").items()[i].as<Ids>())
          << texts[i];
    }
    Ids whole = tokenizer.encode_prompt(texts[0]);
    if (const auto end = tokenizer.definition().appended) whole.push_back(*end);
    EXPECT_EQ(whole, expected.get<Ids>("whole"));
    EXPECT_EQ(ChatTemplate(tokenizer).encode(std::vector<Message>{{"user", texts[0]}}),
              expected.get<Ids>("chat"));
  }
}

INSTANTIATE_TEST_SUITE_P(, OlderFiles,
                         testing::Values("llama", "legacy", "no_prefix", "add_eos", "gpt2", "qwen2",
                                         "qwen3_by_type", "qwen2_by_type"),
                         [](const auto& test) { return test.param; });

TEST_F(OlderFiles, AnUnknownClassIsRefused) {
  write("gpt2");
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "BloomTokenizer"})");
  EXPECT_TRUE(fails([&] { std::ignore = load(); }, ErrorKind::Unsupported, {"BloomTokenizer"}));
}

TEST_F(OlderFiles, ASentencePieceModelThatIsCutOffIsRefused) {
  write("llama");
  const std::string whole = read_file(folder / "tokenizer.model");
  for (std::size_t size = 1; size < whole.size(); size += 97) {
    folder.write("tokenizer.model", whole.substr(0, size));
    EXPECT_TRUE(fails([&] { std::ignore = load(); }, ErrorKind::InvalidFile, {"tokenizer.model"}))
        << size;
  }
}

}  // namespace
}  // namespace weft::test
