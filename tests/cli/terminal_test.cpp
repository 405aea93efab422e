// Text from a model or a file never steers a terminal, and reaches a pipe or JSON exactly.

#include <weft/tokenizer.h>

#include "base/fail.h"
#include "formats/gguf.h"
#include "program.h"

namespace weft::test {
namespace {

/// Clears the screen, sets the title, rings, returns, clears again through C1, and turns the line.
constexpr std::string_view kHostile = "\033[2J\033]0;x\a\rx\u009B2J\x7F\xE2\x80\xAE";
constexpr std::string_view kSpelled = R"(\x1b[2J\x1b]0;x\x07\x0dx\x9b2J\x7f\u202e)";

std::string on_terminal(const Arguments& arguments) {
  return run_weft(arguments, {.output = Output::Terminal}).out;
}

Arguments decoding(const TinyModel& model, std::string_view text) {
  const std::string file = model.folder().write("text", text);
  const std::string ids = run_weft({"tokenize", "--model", model.path(), "--file", file}).out;
  return {"tokenize", "--model", model.path(), "--decode", "--text", ids};
}

TEST(Terminal, ShowsDecodedTextSpelledOutWhereAPipeGetsItExactly) {
  const TinyModel model(kHostile);
  EXPECT_EQ(on_terminal(decoding(model, kHostile)), concat(kSpelled, "\r\n"));
  EXPECT_EQ(run_weft(decoding(model, kHostile)).out, kHostile);
}

TEST(Terminal, GetsJsonThatIsPlainAndExact) {
  const TinyModel model(kHostile);
  Arguments arguments = decoding(model, kHostile);
  arguments.emplace_back("--json");
  const std::string shown = on_terminal(arguments);
  EXPECT_TRUE(contains(shown, R"(\u001b[2J\u001b]0;x\u0007\rx\u009b2J\u007f\u202e)")) << shown;
  EXPECT_EQ(Json::parse(shown, "the output").get<std::string>("text"), kHostile);
}

// With fewer than e² tokens none is tinted, and each token is written on its own.
TEST(Terminal, IsNotSteeredByASequenceThatTokensSplit) {
  const TinyModel model("\033[J\r\n");
  const std::string shown = on_terminal(model.on_cpu("score", {"--text", "\033[J\r\nJ\rJ"}));
  EXPECT_TRUE(shown.starts_with("\\x1b[J\r\nJ\\x0dJ")) << shown;
}

TEST(Terminal, GetsNoC1ControlFromTheBytesOfTokens) {
  const TinyModel model;
  const Tokenizer tokenizer = Tokenizer::train_bpe("a", 257);
  tokenizer.save(model.path());
  const std::string ids = Json::array(tokenizer.encode("\xC2\x9B \x9B")).dump();
  EXPECT_EQ(on_terminal({"tokenize", "--model", model.path(), "--decode", "--text", ids}),
            "\\x9b \uFFFD\r\n");
}

TEST(Terminal, ShowsEachNameAndValueOfAFileOnItsOwnLine) {
  const TempFolder folder;
  GgufMetadata metadata;
  metadata.set_text("general.name", std::string(kHostile));
  metadata.set_text("a\nb", "c");
  GgufWriter writer(folder / "a.gguf", metadata, {});
  writer.commit();
  const std::string shown = on_terminal({"inspect", "--model", folder / "a.gguf"});
  EXPECT_TRUE(contains(shown, kSpelled)) << shown;
  EXPECT_TRUE(contains(shown, "a\\x0ab")) << shown;
}

TEST(Terminal, GetsAnErrorThatQuotesAFileAsOnePlainLine) {
  const TempFolder folder;
  const Json config = Json::object({{"base_model_name_or_path", "\033[2J\nweft: x"}});
  folder.write("adapter_config.json", config.dump());
  EXPECT_TRUE(refuses({"generate", "--model", folder.path()}, 1, {R"(\x1b[2J\x0aweft: x)"}));
}

}  // namespace
}  // namespace weft::test
