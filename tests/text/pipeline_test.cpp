#include <weft/tokenizer.h>

#include "oracle/answers.h"
#include "support/expect_error.h"
#include "support/files.h"
#include "text/cases.h"

namespace weft::test {
namespace {

constexpr const char* kPhi3 = "hf-tokenizers/phi-3-mini";

/// Phi-3's tokenizer.json with the changes that pipelines.py made to it.
Tokenizer variant(std::string_view name) {
  static const Json phi3 = Json::parse(read_file(data_path(kPhi3) / "tokenizer.json"), "phi3");
  Json file = phi3;
  for (const Json& change : answers("pipelines").at(name).at("changes").members()) {
    if (change.key() != "model") {
      file.set(change.key(), change);
      continue;
    }
    Json model = phi3.at("model");
    for (const Json& setting : change.members()) model.set(setting.key(), setting);
    file.set("model", std::move(model));
  }
  return Tokenizer::from_json(file.dump());
}

void expect_answers(const Tokenizer& tokenizer, std::string_view name) {
  const auto texts = answers("pipelines").get<std::vector<std::string>>("texts");
  const Json& stored = answers("pipelines").at(name);
  const auto ids = stored.get<std::vector<Ids>>("ids");
  for (std::size_t i = 0; i < texts.size(); ++i) {
    Ids expected = ids[i];
    // Hugging Face adds a second one.
    if (tokenizer.adds_begin_of_text() && texts[i].starts_with("<s>")) {
      expected.erase(expected.begin());
    }
    EXPECT_EQ(tokenizer.encode_prompt(texts[i], SpecialTokens::Parse), expected) << texts[i];
  }
  EXPECT_EQ(tokenizer.decode(ids[1]), stored.get<std::string>("decoded"));
}

std::string repeated(std::string_view part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

class Pipeline : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { WEFT_NEEDS_TEST_DATA(); }
};

TEST_P(Pipeline, GivesHuggingFacesIdsInEveryFormat) {
  const Tokenizer tokenizer = variant(GetParam());
  expect_answers(tokenizer, GetParam());
  const Tokenizer saved = through_folder(tokenizer);
  expect_answers(saved, GetParam());
  EXPECT_EQ(saved.fingerprint(), tokenizer.fingerprint());
  if (GetParam() == "always_split" || GetParam() == "unknown") {
    EXPECT_TRUE(fails([&] { (void)through_gguf(tokenizer); }, ErrorKind::Unsupported, {"GGUF"}));
  } else {
    expect_answers(through_gguf(tokenizer), GetParam());
  }
}

INSTANTIATE_TEST_SUITE_P(Of, Pipeline,
                         testing::Values("phi3", "llama2", "first", "always_split", "never_nfc",
                                         "fused_unknown", "unknown"),
                         [](const auto& test) { return test.param; });

TEST_F(Pipeline, OfSmolLm2GivesHuggingFacesIdsInEveryFormat) {
  const Tokenizer tokenizer = Tokenizer::load("HuggingFaceTB/SmolLM2-135M-Instruct");
  for (const Tokenizer& each : {tokenizer, through_folder(through_gguf(tokenizer))}) {
    expect_answers(each, "smollm2");
    EXPECT_EQ(each.fingerprint(), tokenizer.fingerprint());
    EXPECT_EQ(each.begin_of_text(), 1);
    EXPECT_FALSE(each.adds_begin_of_text());
    EXPECT_EQ(each.end_ids(), (Ids{0, 2}));
    EXPECT_TRUE(each.chat_template().starts_with("{% for message in messages %}"));
  }
}

TEST_F(Pipeline, OfPhi3KnowsItsSpecialTokens) {
  const Tokenizer tokenizer = Tokenizer::load(data_path(kPhi3).string());
  expect_answers(tokenizer, "phi3");
  EXPECT_EQ(tokenizer.end_ids(), (Ids{32000, 32007}));
  std::string names;
  for (const auto& [name, text] : tokenizer.named_tokens()) names.append(name).append(text);
  EXPECT_EQ(names, "bos_token<s>eos_token<|endoftext|>unk_token<unk>pad_token<|endoftext|>");
}

TEST_F(Pipeline, ParsesSpecialTokensOnlyInTrustedRanges) {
  // Here "<s>" is found after normalising, as "▁<s>", and "<unk>" before.
  const Tokenizer tokenizer = variant("llama2");
  const auto specials = [&](std::string_view text, const std::vector<TextRange>& trusted) {
    Ids ids = tokenizer.encode(text, trusted);
    std::erase_if(ids, [](std::int32_t id) { return id > 2; });
    return ids;
  };
  constexpr std::string_view kText = "<s>a b c </s> <unk> d <s>";
  EXPECT_EQ(specials(kText, {}), Ids{});
  EXPECT_EQ(specials(kText, {{0, 3}, {22, 25}}), (Ids{1, 1}));
  EXPECT_EQ(specials(kText, {{9, 13}}), Ids{2});
  EXPECT_EQ(specials(kText, {{1, 12}, {14, 18}, {23, 25}}), Ids{});
  EXPECT_EQ(specials(kText, {{14, 16}, {16, 19}}), Ids{0});
  EXPECT_EQ(tokenizer.encode(kText, std::vector<TextRange>{{0, 3}, {9, 13}, {14, 19}, {22, 25}}),
            tokenizer.encode(kText, SpecialTokens::Parse));
  EXPECT_TRUE(fails([&] { specials(kText, {{4, 6}, {5, 7}}); }, ErrorKind::InvalidArgument));
  EXPECT_TRUE(fails([&] { specials(kText, {{0, 26}}); }, ErrorKind::InvalidArgument, {"25 bytes"}));
}

// With quadratic work these would take hours.
TEST_F(Pipeline, TakesLongRunsOfMarksAndOfTokens) {
  const Tokenizer tokenizer = variant("never_nfc");
  constexpr int kCount = 200000;
  // The marks are sorted, and the first of each class may join the letter.
  EXPECT_TRUE(tokenizer.decode(tokenizer.encode("e" + repeated("\u0301\u0316", kCount))) ==
              "\u00E9" + repeated("\u0316", kCount) + repeated("\u0301", kCount - 1));
  EXPECT_TRUE(tokenizer.encode(repeated("<|end|> ", kCount), SpecialTokens::Parse) ==
              Ids(kCount, 32007));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("e\xCC\xFF\u0301")), "e\xCC\xFF\u0301");
}

}  // namespace
}  // namespace weft::test
