#include "data/data_files.h"
#include "workspace.h"

namespace weft::test {
namespace {

class RunFolder : public testing::Test {
 protected:
  [[nodiscard]] Paths names_in(std::string_view name) const {
    Paths names;
    for (const Path& path : data::list_folder(folder / name))
      names.push_back(path.filename().string());
    return names;
  }

  Workspace folder;
  TrainOptions options = folder.options();
};

TEST_F(RunFolder, HoldsTheModelAndTheRecordOfTheRun) {
  options.settings.eval_every = options.settings.save_every = 5;
  train_to_end(options);
  EXPECT_EQ(names_in("run"), (Paths{".lock", "checkpoint", "config.json", "metrics.jsonl",
                                    "model.safetensors", "report.html", "run.json", "samples.jsonl",
                                    "tokenizer.json", "tokenizer_config.json"}));
  EXPECT_EQ(names_in("run/checkpoint"), (Paths{"best-20.safetensors", "state.safetensors",
                                               "tokenizer.json", "tokenizer_config.json"}));
  const Json run = Json::parse(read_file(folder / "run/run.json"), "run.json");
  EXPECT_EQ(run.at("settings").get<int>("micro_batch"), 4);
  EXPECT_EQ(run.at("hashes").get<std::string>("data").size(), 64U);
  EXPECT_EQ(run.at("hashes").get<std::string>("tokenizer").size(), 64U);
}

TEST_F(RunFolder, AnotherRunIsReplacedOnlyOnRequest) {
  train_to_end(options);
  EXPECT_TRUE(is_refused(options, {"another run", "`resume`", "`overwrite`"}));

  options.overwrite = true;
  options.settings.context = 5000;
  EXPECT_TRUE(is_refused(options, {"5001"}));
  EXPECT_EQ(folder.checkpoint_step(), 20);

  options.settings.context = 8;
  options.settings.steps = 3;
  train_to_end(options);
  EXPECT_EQ(folder.metrics("loss").size(), 3U);
}

TEST_F(RunFolder, OtherFilesAreLeftAlone) {
  folder.write("run/notes.txt", "mine");
  EXPECT_TRUE(is_refused(options, {"not empty", "notes.txt", "`overwrite`"}));
  options.overwrite = true;
  train_to_end(options);
  EXPECT_EQ(read_file(folder / "run/notes.txt"), "mine");
  options.out = (folder / "words.txt").string();
  EXPECT_TRUE(is_refused(options, {"is a file"}));
}

TEST_F(RunFolder, ARunInProgressLocksIt) {
  const Trainer first(device(), options);
  EXPECT_TRUE(is_refused(folder.resuming(), {"in progress"}));
  options.overwrite = true;
  EXPECT_TRUE(is_refused(options, {"in progress", "another `out`"}));
}

TEST_F(RunFolder, InputsAreNeverOverwritten) {
  train_to_end(options);
  options.overwrite = true;
  TrainOptions tuning = options;
  tuning.settings = {.model = (folder / "run/../run").string(), .data = options.settings.data};
  EXPECT_TRUE(is_refused(tuning, {"own input", "another `out`"}));
  options.settings.data = Paths{(folder / "run/report.html").string()};
  EXPECT_TRUE(is_refused(options, {"own input", "report.html"}));
  options.settings.data = Paths{options.out};
  EXPECT_TRUE(is_refused(options, {"own input"}));
  options.settings.data = folder.file("run/checkpoint/mine/text.txt", words(100));
  EXPECT_TRUE(is_refused(options, {"own input", "text.txt"}));
  EXPECT_EQ(folder.checkpoint_step(), 20);
}

TEST_F(RunFolder, MayLieInsideTheData) {
  options.settings.data = Paths{folder.path().string()};
  train_until(10, options);
  EXPECT_EQ(train_to_end(folder.resuming()).step, 20);
}

}  // namespace
}  // namespace weft::test
