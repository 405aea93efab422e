#include "formats/token_file.h"
#include "program.h"

namespace weft::test {
namespace {

class Tokenize : public testing::Test {
 protected:
  [[nodiscard]] Arguments with(Arguments flags) const {
    flags.insert(flags.begin(), {"tokenize", "--model", model_.path()});
    return flags;
  }
  [[nodiscard]] const TempFolder& folder() const { return model_.folder(); }

 private:
  TinyModel model_;
};

TEST_F(Tokenize, TakesTextAFileOrStandardInput) {
  EXPECT_EQ(run_json(with({"--text", "a fe"})).at("ids"), Json::array({1, 0, 6, 5}));
  EXPECT_EQ(run_json(with({"--text", ""})).at("ids"), Json::array());
  EXPECT_EQ(run_weft(with({"--file", folder().write("a.txt", "cab")})).out, "3 1 2\n");
  EXPECT_EQ(run_weft(with({"--file", "-"}), {.input = "bad"}).out, "2 1 4\n");
}

TEST_F(Tokenize, DropsAByteOrderMarkAndConvertsUtf16) {
  using namespace std::string_literals;
  for (const std::string& text : {"\uFEFFab"s, "\xFF\xFE\x61\0b\0"s, "\xFE\xFF\0a\0b"s}) {
    EXPECT_EQ(run_weft(with({"--file", folder().write("mon été.txt", text)})).out, "1 2\n");
    EXPECT_EQ(run_weft(with({"--file", "-"}), {.input = text}).out, "1 2\n");
  }
}

TEST_F(Tokenize, NamesTheLineAndTheCauseWhenSavingHasChangedTheBytes) {
  const auto said = [&](const std::string& text) {
    return run_weft(with({"--file", "-"}), {.input = text}).err;
  };
  EXPECT_TRUE(contains(said("a\ncaf\xE9"), "line 2, the input is not UTF-8"));
  EXPECT_EQ(run_weft(with({"--file", "-", "--encoding", "UTF-16LE"}), {.input = {'a', '\0'}}).out,
            "1\n");
  EXPECT_TRUE(contains(said("a\r\nb"), "CRLF"));
  EXPECT_TRUE(contains(said({'a', '\0'}), "UTF-16"));
  EXPECT_EQ(said("ab"), "");
}

TEST_F(Tokenize, DecodesIdsHoweverTheyAreSeparated) {
  for (const std::string ids : {"3 1 2\n", "3,1,2", "[3, 1, 2]"}) {
    EXPECT_EQ(run_weft(with({"--decode", "--text", ids})).out, "cab");
  }
  EXPECT_EQ(run_json(with({"--decode", "--text", "6"})).at("text"), "f");
}

TEST_F(Tokenize, WritesATokenFileThatDecodesAgain) {
  const std::string out = folder() / "tokens.bin";
  EXPECT_EQ(run_weft(with({"--text", "faced", "--out", out})).out, "");
  EXPECT_EQ(TokenFile(out).size(), 5);
  EXPECT_EQ(run_weft(with({"--decode", "--file", out})).out, "faced");
}

TEST_F(Tokenize, OverwritesOnlyWhenToldAndNeverItsInput) {
  const std::string out = folder().write("old.bin", "abc");
  EXPECT_TRUE(refuses(with({"--text", "a", "--out", out}), 1, {"--overwrite"}));
  const std::string same = folder() / "./old.bin";
  EXPECT_TRUE(refuses(with({"--file", same, "--out", out, "--overwrite"}), 1, {"input"}));
  EXPECT_EQ(read_file(out), "abc");

  EXPECT_EQ(run_weft(with({"--text", "a", "--out", out, "--overwrite"})).status, 0);
  EXPECT_EQ(TokenFile(out).size(), 1);
}

TEST_F(Tokenize, RefusesBadInput) {
  EXPECT_TRUE(refuses(with({}), 2, {"--text", "--file"}));
  EXPECT_TRUE(refuses(with({"--text", "a", "--file", "b"}), 2, {"--text", "--file"}));
  EXPECT_TRUE(refuses(with({"--text", "a", "--out", folder() / "config.json"}), 2, {".bin"}));
  EXPECT_TRUE(refuses(with({"--decode", "--text", "1 two"}), 2, {"two"}));
  EXPECT_TRUE(refuses(with({"--decode", "--text", "7"}), 1, {"7"}));
  EXPECT_TRUE(refuses(with({"--text", "z"}), 1, {"z"}));
  EXPECT_TRUE(refuses(with({"--file", folder() / "absent.txt"}), 1, {"absent.txt"}));
}

TEST(TokenizeGpt2, NeedsOnlyATokenizerAndKeepsInvalidBytes) {
  WEFT_NEEDS_TEST_DATA();
  const std::string model = data_path("gpt2-tokenizer");
  EXPECT_EQ(run_weft({"tokenize", "--model", model, "--text", "a\n\nb<|endoftext|>"}).out,
            "64 198 198 65 50256\n");
  const Arguments decode{"tokenize", "--model", model, "--decode", "--text", "29826"};
  EXPECT_EQ(run_weft(decode).out, "\xE6\xAD");
  EXPECT_EQ(run_json(decode).at("text"), "\uFFFD");
}

}  // namespace
}  // namespace weft::test
