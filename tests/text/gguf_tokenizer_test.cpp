#include "text/gguf_tokenizer.h"

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "formats/json.h"
#include "oracle/answers.h"
#include "support/expect_error.h"
#include "support/files.h"
#include "text/cases.h"

namespace weft::test {
namespace {

using Texts = std::vector<std::string>;

Tokenizer read(const GgufMetadata& metadata) {
  return tokenizer_from_gguf(metadata).value();  // NOLINT(bugprone-unchecked-optional-access)
}

GgufMetadata byte_level(std::string_view pre, const Texts& tokens, const Texts& merges) {
  GgufMetadata metadata("tiny.gguf");
  metadata.set_text("tokenizer.ggml.model", "gpt2");
  metadata.set_text("tokenizer.ggml.pre", pre);
  metadata.set_texts("tokenizer.ggml.tokens", tokens);
  metadata.set_texts("tokenizer.ggml.merges", merges);
  return metadata;
}

GgufMetadata sentence_piece() {
  GgufMetadata metadata("tiny.gguf");
  metadata.set_text("tokenizer.ggml.model", "llama");
  metadata.set_texts("tokenizer.ggml.tokens",
                     Texts{"<unk>", "<s>", "</s>", "▁", "a", "b", "ab", "ba", "<x>", "<stop>"});
  metadata.set_integers("tokenizer.ggml.token_type", Ids{2, 3, 3, 1, 1, 1, 1, 1, 4, 3});
  return metadata;
}

TEST(GgufTokenizer, KnowsAnEndOfTurnOfAnyType) {
  for (const std::int32_t type : {1, 3, 4}) {  // Normal, control and user-defined.
    GgufMetadata metadata = byte_level("gpt-2", {"a", "b", "ab", "<|im_end|>"}, {"a b"});
    metadata.set_integers("tokenizer.ggml.token_type", Ids{1, 1, 1, type});
    EXPECT_EQ(read(metadata).encode("a<|im_end|>", SpecialTokens::Parse), (Ids{0, 3})) << type;
    EXPECT_EQ(read(metadata).end_ids(), Ids{3}) << type;
  }
}

class PublicVocabulary : public testing::Test {
 protected:
  void SetUp() override { WEFT_NEEDS_TEST_DATA(); }

  static const Tokenizer& llama2() {
    static const Tokenizer tokenizer =
        Tokenizer::load(data_path("tokenizer-cases/ggml-vocab-llama-spm.gguf").string());
    return tokenizer;
  }

  static Texts llama3_tokens() {
    const Json vocabulary = Json::parse(read_file(data_path("llama3-tokenizer/vocab.json")), "");
    Texts tokens(vocabulary.members().size());
    for (const Json& entry : vocabulary.members()) tokens.at(entry.as<int>()) = entry.key();
    return tokens;
  }

  static Texts llama3_merges() {
    const std::string file = read_file(data_path("llama3-tokenizer/merges.txt"));
    Texts merges;
    for (std::string_view rest = file; !rest.empty();) {
      const std::string_view line = ascii::take_until(rest, '\n');
      if (!line.starts_with("#version")) merges.emplace_back(line);
    }
    return merges;
  }
};

TEST_F(PublicVocabulary, Gpt2IsTheSameInGgufAsInItsOwnFiles) {
  const std::string path = data_path("tokenizer-cases/ggml-vocab-gpt-2.gguf").string();
  EXPECT_TRUE(Tokenizer::is_in(path));
  const Tokenizer tokenizer = Tokenizer::load(path);
  expect_cases(tokenizer, llama_cpp_cases("gpt-2"));
  const Tokenizer original = Tokenizer::load(data_path("gpt2-tokenizer").string());
  EXPECT_EQ(tokenizer.fingerprint(), original.fingerprint());

  GgufMetadata written;
  write_gguf_metadata(original, 50304, written);
  EXPECT_EQ(written.text("tokenizer.ggml.pre"), "gpt-2");
  EXPECT_EQ(written.token_id("tokenizer.ggml.bos_token_id"), 50256);
  EXPECT_EQ(written.texts("tokenizer.ggml.tokens").size(), 50304);
  EXPECT_FALSE(written.has("tokenizer.weft.pipeline"));
  EXPECT_EQ(read(written).fingerprint(), original.fingerprint());
}

TEST_F(PublicVocabulary, Llama2PassesLlamaCppsCasesInEveryFormat) {
  const auto cases = llama_cpp_cases("llama-spm");
  const Tokenizer saved = through_folder(llama2());
  for (const Tokenizer& tokenizer : {llama2(), saved, through_gguf(llama2())}) {
    expect_cases(tokenizer, cases);
    EXPECT_EQ(tokenizer.encode("you\u2026\u00A0\u00A0"), (Ids{366, 30098, 8655}));
    EXPECT_EQ(tokenizer.encode_prompt("Hello"), (Ids{1, 15043}));
    EXPECT_EQ(tokenizer.encode_prompt("<s>Hello", SpecialTokens::Parse), (Ids{1, 15043}));
  }
  // All runs of spaces have one score.
  for (std::string text = "a"; text.size() < 70; text += ' ') {
    EXPECT_EQ(saved.encode(text + "b"), llama2().encode(text + "b")) << text.size();
  }
}

Tokenizer unpacked(const std::string& name) {
  const TempFolder folder;
  const std::string file = (folder / "vocabulary.gguf").string();
  const Path packed = data_path("tokenizer-cases/ggml-vocab-" + name + ".gguf.xz");
  // NOLINTNEXTLINE(bugprone-command-processor,concurrency-mt-unsafe): nothing else needs xz.
  EXPECT_EQ(std::system(("xz -dc '" + packed.string() + "' >'" + file + "'").c_str()), 0);
  return Tokenizer::load(file);
}

TEST_F(PublicVocabulary, Qwen35AndGemma4PassLlamaCppsCasesInEveryFormat) {
  WEFT_NEEDS_POSIX("xz");
  for (const char* name : {"qwen35", "gemma-4"}) {
    const Tokenizer original = unpacked(name);
    for (const Tokenizer& tokenizer :
         {original, through_folder(original), through_gguf(original)}) {
      expect_cases(tokenizer, llama_cpp_cases(name));
    }
  }
}

TEST_F(PublicVocabulary, SplitsAsLlamaCppDoesUnderEachRule) {
  const Json& expected = answers("word_rules");
  const Texts tokens = llama3_tokens();
  const Texts merges = llama3_merges();
  for (const Json& rule : expected.members()) {
    if (rule.key() == "text") continue;
    EXPECT_EQ(
        read(byte_level(rule.key(), tokens, merges)).encode(expected.get<std::string>("text")),
        rule.as<Ids>())
        << rule.key();
  }
}

TEST(GgufTokenizer, TakesGemmasTokenizerJsonAndKeepsItsHtmlTag) {
  const Tokenizer original = Tokenizer::from_json(
      R"({"added_tokens": [{"id": 0, "content": "<eos>", "special": true},
                           {"id": 1, "content": "<bos>", "special": true},
                           {"id": 2, "content": "</s>", "special": false}],
          "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
          "pre_tokenizer": {"type": "Split", "pattern": {"String": " "},
                            "behavior": "MergedWithPrevious", "invert": false},
          "model": {"type": "BPE", "byte_fallback": true, "merges": [["▁", "a"]],
                    "vocab": {"<eos>": 0, "<bos>": 1, "</s>": 2, "▁": 3, "a": 4, "▁a": 5}}})",
      R"({"bos_token": "<bos>", "eos_token": "<eos>", "add_bos_token": true})");
  for (const Tokenizer& tokenizer : {original, through_gguf(original)}) {
    EXPECT_EQ(tokenizer.encode("a a</s>"), (Ids{4, 5, 2}));
    EXPECT_EQ(tokenizer.end_ids(), Ids{0});
  }
}

TEST_F(PublicVocabulary, AStreamKeepsTheSpaceThatDecodingDrops) {
  EXPECT_EQ(llama2().decode(Ids{15043, 3186}), "Hello world");
  TextStream stream(llama2());
  EXPECT_EQ(stream.push(3186), " world");
  for (const int byte : {0xF0, 0x9F, 0xA6}) EXPECT_EQ(stream.push(3 + byte), "");
  EXPECT_EQ(stream.push(3 + 0x99), "\U0001F999");
}

TEST_F(PublicVocabulary, Llama3PassesLlamaCppsCasesInEveryFormat) {
  const Tokenizer tokenizer = read(byte_level("llama-bpe", llama3_tokens(), llama3_merges()));
  expect_cases(tokenizer, llama_cpp_cases("llama-bpe"));
  EXPECT_EQ(tokenizer.encode("a\n\nb"), (Ids{64, 271, 65}));
  EXPECT_EQ(tokenizer.encode("I'M"), (Ids{40, 28703}));
  const Tokenizer saved = through_folder(tokenizer);
  expect_cases(saved, llama_cpp_cases("llama-bpe"));
  EXPECT_EQ(through_gguf(saved).fingerprint(), tokenizer.fingerprint());

  // With quadratic work these would take hours.
  for (const Tokenizer& each : {tokenizer, llama2()}) {
    for (const char c : {'A', ' ', '\n', '7', '<', '\xFF'}) {
      const std::string text = std::string(200000, c) + "x";
      EXPECT_TRUE(each.decode(each.encode(text)) == text) << c;
    }
  }
}

// The public data lacks Qwen2's vocabulary. But it starts as Llama 3's does, without the numbers of
// several digits, and that start decides each case that needs no later token.
TEST_F(PublicVocabulary, Qwen2PassesTheCasesWithinTheTokensThatItSharesWithLlama3) {
  constexpr std::size_t kShared = 99000;
  Texts tokens = llama3_tokens();
  std::erase_if(tokens, [](const std::string& token) {
    return token.size() > 1 && token.find_first_not_of("0123456789") == std::string::npos;
  });
  tokens.resize(kShared);
  Texts sorted = tokens;
  std::ranges::sort(sorted);
  Texts merges = llama3_merges();
  std::erase_if(merges, [&](const std::string& merge) {
    const std::string left = merge.substr(0, merge.find(' '));
    const std::string right = merge.substr(left.size() + 1);
    const auto has = [&](const std::string& token) {
      return std::binary_search(sorted.begin(), sorted.end(), token);
    };
    return !has(left + right) || !has(left) || !has(right);
  });
  auto cases = llama_cpp_cases("qwen2");
  std::erase_if(cases, [&](const TokenizerCase& each) {
    return std::ranges::any_of(each.ids, [&](std::size_t id) { return id >= kShared; });
  });
  EXPECT_EQ(cases.size(), 40);
  expect_cases(read(byte_level("qwen2", tokens, merges)), cases);
}

TEST_F(PublicVocabulary, AnIdOfAllOnesMeansNoToken) {
  const Tokenizer tokenizer = Tokenizer::load(data_path("stories260K.gguf").string());
  EXPECT_EQ(tokenizer.named_tokens().size(), 3);
  EXPECT_EQ(tokenizer.encode_prompt("Once upon a time"), (Ids{1, 403, 407, 261, 378}));
}

TEST(GgufTokenizer, JoinsTheBestScoreAndThenTheLeftmost) {
  GgufMetadata metadata = sentence_piece();
  EXPECT_EQ(read(metadata).encode("aba bab"), (Ids{3, 6, 4, 3, 7, 5}));
  metadata.set_numbers("tokenizer.ggml.scores", std::vector<float>{0, 0, 0, 0, 0, 0, -2, -1, 0, 0});
  EXPECT_EQ(read(metadata).encode("aba"), (Ids{3, 4, 7}));
}

TEST(GgufTokenizer, HonoursTypesAndFlags) {
  GgufMetadata metadata = sentence_piece();
  EXPECT_EQ(read(metadata).encode_prompt("a<x>b</s>"), (Ids{1, 3, 4, 8, 3, 5, 0}));
  metadata.set_flag("tokenizer.ggml.add_bos_token", false);
  metadata.set_flag("tokenizer.ggml.add_space_prefix", false);
  metadata.set_integer("tokenizer.ggml.eot_token_id", 9);
  metadata.set_text("tokenizer.chat_template", "{{ x }}");
  const Tokenizer tokenizer = through_gguf(read(metadata));
  EXPECT_EQ(tokenizer.encode_prompt("a<x>b</s>", SpecialTokens::Parse), (Ids{4, 8, 5, 2}));
  EXPECT_EQ(tokenizer.decode(Ids{3, 4}), " a");
  EXPECT_EQ(tokenizer.end_ids(), (Ids{2, 9}));
  EXPECT_EQ(tokenizer.chat_template(), "{{ x }}");
  EXPECT_EQ(tokenizer.size(), 10);

  const TempFolder folder;
  tokenizer.save((folder / "saved").string());
  EXPECT_EQ(Tokenizer::load((folder / "saved").string()).end_ids(), (Ids{2, 9}));
}

TEST(GgufTokenizer, HoldsACharacterTokenizer) {
  const Tokenizer tokenizer = through_gguf(Tokenizer::characters("ab c\n"));
  expect_cases(tokenizer, {{" a b\n", {1, 2, 1, 3, 0}}});
  EXPECT_TRUE(tokenizer.named_tokens().empty());
  EXPECT_FALSE(tokenizer.adds_begin_of_text());
}

TEST(GgufTokenizer, RefusesByNameWhatItDoesNotImplement) {
  const auto refuses = [](const GgufMetadata& metadata, std::string_view name) {
    return fails([&] { read(metadata); }, ErrorKind::Unsupported, {"tiny.gguf", name});
  };
  GgufMetadata metadata = byte_level("viking", {"a"}, {});
  EXPECT_TRUE(refuses(metadata, "tokenizer.ggml.pre 'viking'"));
  metadata.set_text("tokenizer.ggml.model", "rwkv");
  EXPECT_TRUE(refuses(metadata, "tokenizer.ggml.model 'rwkv'"));
  metadata.set_text("tokenizer.ggml.model", "no_vocab");
  EXPECT_FALSE(tokenizer_from_gguf(metadata));
  EXPECT_TRUE(fails([&] { write_gguf_metadata(read(sentence_piece()), 9, metadata); },
                    ErrorKind::InvalidArgument, {"10 tokens"}));
}

TEST(GgufTokenizer, RefusesDamagedMetadata) {
  const auto refuses = [](const GgufMetadata& metadata, std::string_view words) {
    return fails([&] { read(metadata); }, ErrorKind::InvalidFile, {"tiny.gguf", words});
  };
  EXPECT_TRUE(refuses(byte_level("gpt-2", {}, {}), "no token"));
  EXPECT_TRUE(refuses(byte_level("gpt-2", {"a"}, {"a a"}), "Merge 1"));
  GgufMetadata metadata = sentence_piece();
  metadata.set_numbers("tokenizer.ggml.scores", std::vector<float>(10, std::nanf("")));
  EXPECT_TRUE(refuses(metadata, "not a number"));
  metadata.set_integers("tokenizer.ggml.token_type", Ids{1});
  EXPECT_TRUE(refuses(metadata, "1 values for 10 tokens"));
}

}  // namespace
}  // namespace weft::test
