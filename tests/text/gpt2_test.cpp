#include <weft/tokenizer.h>

#include <random>
#include <thread>

#include "support/files.h"
#include "text/cases.h"

namespace weft::test {
namespace {

class Gpt2Tokenizer : public testing::Test {
 protected:
  void SetUp() override { WEFT_NEEDS_TEST_DATA(); }

  static const Tokenizer& gpt2() {
    static const Tokenizer tokenizer = Tokenizer::load(data_path("gpt2-tokenizer").string());
    return tokenizer;
  }
};

TEST_F(Gpt2Tokenizer, PassesLlamaCppsCases) { expect_cases(gpt2(), llama_cpp_cases("gpt-2")); }

TEST_F(Gpt2Tokenizer, CountsTheTokensOfWholeTextsOnSeveralThreads) {
  const auto check = [](std::string_view name, std::size_t tokens) {
    const std::string text = read_file(data_path(name));
    const Ids ids = gpt2().encode(text);
    EXPECT_EQ(ids.size(), tokens);
    EXPECT_TRUE(gpt2().decode(ids) == text);
  };
  std::thread other(check, "text/tinyshakespeare.txt", 338025);
  check("text/wiki.test.raw", 286178);
  other.join();
}

TEST_F(Gpt2Tokenizer, SplitsByItsRules) {
  EXPECT_EQ(gpt2().encode("a\n\nb"), (Ids{64, 198, 198, 65}));
  EXPECT_EQ(gpt2().encode("I'm"), (Ids{40, 1101}));
  EXPECT_EQ(gpt2().encode("I'M"), (Ids{40, 6, 44}));
  EXPECT_EQ(gpt2().encode("a\r\nb"), (Ids{64, 201, 198, 65}));
  EXPECT_EQ(gpt2().encode("\uFEFFHi"), (Ids{171, 119, 123, 17250}));
  EXPECT_EQ(gpt2().encode("\n\n\u0085"), (Ids{628, 126, 227}));
}

TEST_F(Gpt2Tokenizer, ReadsMergesSavedOnWindows) {
  std::string merges = "\xEF\xBB\xBF";
  for (const char c : read_file(data_path("gpt2-tokenizer/merges.txt"))) {
    if (c == '\n') merges += '\r';
    merges += c;
  }
  const auto other =
      Tokenizer::from_merges(read_file(data_path("gpt2-tokenizer/vocab.json")), merges);
  EXPECT_EQ(other.encode("Hello world"), (Ids{15496, 995}));
  EXPECT_EQ(other.fingerprint(), gpt2().fingerprint());
}

TEST_F(Gpt2Tokenizer, AnyBytesRoundTrip) {
  EXPECT_EQ(gpt2().encode("\xE6\xAD"), Ids{29826});
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::string bytes(50000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  EXPECT_TRUE(gpt2().decode(gpt2().encode(bytes)) == bytes);
}

// With quadratic work these would take hours.
TEST_F(Gpt2Tokenizer, TakesLongRuns) {
  EXPECT_TRUE(gpt2().encode(std::string(100000, 'A')) == Ids(12500, 43488));
  for (const char c : {' ', '\n', '7', '!', '<', '\xFF'}) {
    const std::string text = std::string(500000, c) + "x";
    EXPECT_TRUE(gpt2().decode(gpt2().encode(text)) == text) << c;
  }
}

TEST_F(Gpt2Tokenizer, ParsesControlTextOnlyOnRequest) {
  EXPECT_EQ(gpt2().size(), 50257);
  EXPECT_EQ(gpt2().end_of_text(), 50256);
  EXPECT_EQ(gpt2().encode("<|endoftext|>"), (Ids{27, 91, 437, 1659, 5239, 91, 29}));
  EXPECT_EQ(gpt2().encode("a<|endoftext|>b", SpecialTokens::Parse), (Ids{64, 50256, 65}));
}

TEST_F(Gpt2Tokenizer, StreamsWholeCharacters) {
  TextStream stream(gpt2());
  EXPECT_EQ(stream.push(47249), "");
  EXPECT_EQ(stream.push(222), "\U0001F600");
  EXPECT_EQ(stream.finish(), "");
  EXPECT_EQ(stream.push(47249), "");
  EXPECT_EQ(stream.push(64), "\uFFFDa");
  EXPECT_EQ(stream.push(47249), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
}

TEST_F(Gpt2Tokenizer, IsTheSameAfterSaving) {
  const Tokenizer loaded = through_folder(gpt2());
  EXPECT_EQ(loaded.encode("Hello world"), (Ids{15496, 995}));
  EXPECT_EQ(loaded.fingerprint(), gpt2().fingerprint());
}

}  // namespace
}  // namespace weft::test
