#include "base/fail.h"
#include "program.h"

namespace weft::test {
namespace {

/// The reply is the first letter of the prompt.
class Eval : public testing::Test {
 protected:
  Eval() {
    std::string rows = "Note;Letter\n";
    for (const char first : {'a', 'b', 'c'}) {
      for (const char* rest : {"d", "e", "f d", "e <"})
        rows += concat(first, rest, ';', first, '\n');
    }
    folder.write("notes.csv", rows);
  }

  [[nodiscard]] Arguments with_data(const char* command, const std::string& model,
                                    Arguments flags) const {
    flags.insert(flags.begin(), {command, model, "--data", data, "--columns",
                                 "prompt=Note,completion=Letter", "--device", "cpu"});
    return flags;
  }

  [[nodiscard]] Outcome train(const char* steps) const {
    return run_weft(with_data("train", base.path(),
                              {"--val-data", data, "--out", tuned, "--steps", steps, "--lr", "0.01",
                               "--batch", "2", "--dropout", "0", "--json"}));
  }

  const TinyModel base{" <abcdef", 16, true};
  const TempFolder folder;
  const std::string data = (folder / "notes.csv").string();
  const std::string tuned = (folder / "tuned").string();
};

TEST_F(Eval, AgreesWithTrainingAndItsReportOnWhatWasGained) {
  const Json run = Json::parse(train("300").out, "the run");
  const Path out = folder / "replies.jsonl";
  const Json result = run_json(with_data("eval", tuned, {"--against", base.path(), "--out", out}));
  EXPECT_EQ(result.at("examples"), 12);
  EXPECT_NEAR(result.get<double>("loss"), run.get<double>("val_loss"), 1e-5);
  EXPECT_NEAR(result.at("against").get<double>("loss"), run.get<double>("base_val_loss"), 1e-5);
  EXPECT_EQ(result.at("exact_match"), 1);
  EXPECT_EQ(result.at("token_accuracy"), 1);
  EXPECT_EQ(run.at("exact_match"), 1);
  EXPECT_EQ(result.at("against").at("exact_match"), run.at("base_exact_match"));
  EXPECT_TRUE(read_file(out).starts_with(
      R"({"prompt":"ad","expected":"a","reply":"a","exact_match":true,"against_reply":)"));

  const std::string report = read_file(folder / "tuned/report.html");
  for (const char* part :
       {"<b>100%</b><small>of 12 held out, from ", "<div>ae &lt;</div>", "log scale"})
    EXPECT_TRUE(contains(report, part)) << part;
  EXPECT_FALSE(contains(report, "endoftext"));

  const Json same = run_json(with_data("eval", tuned, {"--against", tuned, "--out", out}));
  EXPECT_EQ(same.at("kl"), 0);
  EXPECT_EQ(same.at("same_top_token"), 1);
}

TEST_F(Eval, OneReplyToEveryPromptIsCalledOut) {
  std::string rows = "Note;Letter\nd;b\n";
  for (int i = 0; i < 20; ++i) rows += "d;a\n";
  folder.write("notes.csv", rows);
  EXPECT_TRUE(contains(train("60").err, "one reply to every"));
  EXPECT_TRUE(contains(read_file(folder / "tuned/report.html"), "one reply to every"));
  EXPECT_TRUE(contains(run_weft(with_data("eval", tuned, {})).out, "same reply to every"));
}

TEST_F(Eval, RefusesWhatItCannotCompareOrMustNotReplace) {
  EXPECT_TRUE(
      refuses(base.on_cpu("eval", {"--data", data}), 1, {"\"Note\", \"Letter\"", "--columns"}));
  EXPECT_TRUE(
      refuses(base.on_cpu("eval", {"--data", data, "--columns", "Note=prompt"}), 2, {"--columns"}));
  EXPECT_TRUE(refuses(with_data("eval", base.path(), {"--against", TinyModel("xyz").path()}), 1,
                      {"different tokens"}));
  for (const Path& out :
       {Path(data), folder.write("other.jsonl", R"({"prompt":"a","completion":"b"})")}) {
    const std::string before = read_file(out);
    EXPECT_TRUE(refuses(with_data("eval", base.path(), {"--out", out}), 1, {"--out"}));
    EXPECT_EQ(read_file(out), before);
  }
}

TEST_F(Eval, IsWhereScorePointsForRecords) {
  EXPECT_TRUE(contains(run_weft(base.on_cpu("score", {"--file", data})).err, "weft eval"));
  EXPECT_FALSE(contains(
      run_weft(base.on_cpu("score", {"--file", folder.write("a.txt", "abc")})).err, "weft eval"));
}

}  // namespace
}  // namespace weft::test
