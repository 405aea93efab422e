#include <weft/ops.h>

#include <filesystem>

#include "base/fail.h"
#include "formats/safetensors.h"
#include "train/run_folder.h"
#include "workspace.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

class Resume : public testing::Test {
 protected:
  /// A run that uses every kind of state.
  TrainOptions demanding(std::string_view out) {
    TrainOptions options = folder.options(out);
    options.settings.dropout = 0.2;
    options.settings.warmup = 12;
    options.settings.micro_batch = 3;
    options.settings.eval_every = 4;
    return options;
  }

  void expect_same_as_whole() const {
    EXPECT_TRUE(folder.metrics("step") == folder.metrics("step", "whole"));
    EXPECT_TRUE(read_file(folder / "run/model.safetensors") ==
                read_file(folder / "whole/model.safetensors"));
    const Safetensors state = Safetensors::open(folder / "run/checkpoint/state.safetensors");
    const Safetensors whole = Safetensors::open(folder / "whole/checkpoint/state.safetensors");
    ASSERT_FALSE(whole.tensors().empty());
    for (const StoredTensor& tensor : whole.tensors()) {
      EXPECT_TRUE(text_of(tensor.bytes) == text_of(state.at(tensor.name).bytes)) << tensor.name;
    }
  }

  /// As a killed process leaves a run: with nothing saved at the end.
  static void abandon_after(std::int64_t steps, const TrainOptions& options) {
    Trainer trainer(device(), options);
    for (std::int64_t step = 0; step < steps; ++step) trainer.step();
  }

  /// Replaces the first `from` in the checkpoint's header by `to`, which has the same length.
  void edit_header(std::string_view from, std::string_view to) const {
    const Path path = folder / "run/checkpoint/state.safetensors";
    std::string bytes = read_file(path);
    write_file(path, bytes.replace(bytes.find(from), to.size(), to));
  }

  Workspace folder;
};

class ResumeOnDevice : public Resume, public testing::WithParamInterface<std::string> {
 protected:
  void expect_exact(Precision precision) {
    const Device& on = device(GetParam());
    TrainOptions options = demanding("whole");
    options.settings.precision = precision;
    train_to_end(options, on);
    options.out = (folder / "run").string();
    EXPECT_EQ(train_until(10, options, on).end, TrainEnd::Cancelled);
    EXPECT_EQ(folder.checkpoint_step(), 10);
    EXPECT_EQ(train_to_end(folder.resuming(), on).step, 20);
    expect_same_as_whole();
  }
};

TEST_P(ResumeOnDevice, IsExactInF32) { expect_exact(Precision::F32); }
TEST_P(ResumeOnDevice, IsExactInMixedPrecision) { expect_exact(Precision::Mixed); }

TEST_P(ResumeOnDevice, ContinuesARunFromTheCpu) {
  train_to_end(demanding("whole"));
  train_until(10, demanding("run"));
  TrainOptions options = folder.resuming();
  options.settings.micro_batch = 3;
  EXPECT_NEAR(*train_to_end(options, device(GetParam())).loss,
              folder.metrics("loss", "whole").back().get<double>("loss"), 1e-3);
  EXPECT_EQ(folder.was_told("Changed: `device` cpu"), GetParam() != "cpu");
}

INSTANTIATE_TEST_SUITE_P(, ResumeOnDevice, testing::ValuesIn(drivers()), device_name);

TEST_F(Resume, WorksFromTheSmallCheckpointBeforeTheFirstStep) {
  train_to_end(demanding("whole"));
  abandon_after(5, demanding("run"));
  EXPECT_TRUE(Safetensors::open(folder / "run/checkpoint/state.safetensors").tensors().empty());
  train_to_end(folder.resuming());
  expect_same_as_whole();
}

TEST_F(Resume, TakesMetricsAndBestModelBackToTheCheckpoint) {
  train_until(10, demanding("whole"));
  TrainOptions options = demanding("run");
  options.settings.save_every = 10;
  abandon_after(17, options);
  Appender(folder / "run/metrics.jsonl").write(R"({"step": 18, "lo)");
  ASSERT_FALSE(read_file(folder / "run/model.safetensors") ==
               read_file(folder / "whole/model.safetensors"));
  const Trainer trainer(device(), folder.resuming());
  EXPECT_EQ(trainer.status().best->step, 8);
  expect_same_as_whole();
}

TEST_F(Resume, FullDiskLeavesThePreviousCheckpoint) {
  WEFT_NEEDS_POSIX("limit on a file's size");
  train_to_end(demanding("whole"));
  train_until(10, demanding("run"));
  {
    const FullDisk full(fs::file_size(folder / "run/checkpoint/state.safetensors") - 1000);
    EXPECT_TRUE(
        fails([&] { train_to_end(folder.resuming()); }, ErrorKind::Io, {"state.safetensors"}));
  }
  EXPECT_EQ(folder.checkpoint_step(), 10);
  train_to_end(folder.resuming());
  expect_same_as_whole();
}

TEST_F(Resume, AllowedChangesAreAnnouncedAndKept) {
  train_to_end(folder.options());
  EXPECT_EQ(train_to_end(folder.resuming()).step, 20);
  EXPECT_EQ(folder.metrics("step").size(), 21U);

  fs::rename(folder / "words.txt", folder / "moved.txt");
  TrainOptions options = folder.resuming();
  options.settings = {.data = Paths{(folder / "moved.txt").string()},
                      .steps = 30,
                      .micro_batch = 2,
                      .lr = 1e-2,
                      .eval_every = 5};
  abandon_after(2, options);
  for (const char* change : {"`steps` 20 → 30", "`micro_batch` 4 → 2", "`eval_every`", "`data`"}) {
    EXPECT_TRUE(folder.was_told(concat("Changed: ", change))) << change;
  }
  EXPECT_EQ(train_to_end(folder.resuming()).step, 30);
}

TEST_F(Resume, OtherChangesAreRefusedByName) {
  train_until(10, folder.options());
  const auto with = [&](const TrainSettings& settings) {
    TrainOptions options = folder.resuming();
    options.settings = settings;
    return options;
  };
  EXPECT_TRUE(is_refused(with({.clip = 0.5}), {"`clip`", "0.5", "1"}));
  EXPECT_TRUE(is_refused(with({.batch = 8}), {"`batch`"}));
  EXPECT_TRUE(is_refused(with({.width = 32}), {"`width`"}));
  EXPECT_TRUE(is_refused(with({.seed = 1}), {"`seed`"}));
  EXPECT_TRUE(is_refused(with({.steps = 9}), {"step 10"}));
  EXPECT_TRUE(is_refused(with({.val_data = folder.file("v.txt", "warp")}), {"`val_data`"}));
  folder.write("words.txt", words(1000, 1));
  EXPECT_TRUE(is_refused(with({}), {"`data`"}));
  EXPECT_EQ(folder.metrics("loss").size(), 10U);
}

TEST_F(Resume, NeedsTheBaseModelOnlyBeforeItsFirstSave) {
  train_to_end(folder.options("base"));
  TrainOptions options = folder.options();
  options.settings = {.model = (folder / "base").string(), .data = options.settings.data};
  abandon_after(0, options);
  train_until(2, folder.resuming());
  fs::remove_all(folder / "base");
  EXPECT_EQ(train_to_end(folder.resuming()).end, TrainEnd::Completed);
}

TEST_F(Resume, StateIsStoredAsAModelsFileHasIt) {
  for (const char* preset : {"char", "modern"}) {
    TrainOptions options = folder.options(preset);
    options.settings.preset = preset;
    options.settings.steps = 1;
    options.settings.optimizer = TrainOptimizer::Sgd;
    options.settings.schedule = optim::Schedule::Kind::Constant;
    options.settings.lr = 0.5;
    train_to_end(options);
    const Safetensors after = Safetensors::open(folder / preset);
    const Safetensors state = Safetensors::open(Path(options.out) / "checkpoint/state.safetensors");
    LanguageModel::random(train::open_checkpoint(options.out).record().config, 0, device())
        .save((folder / "before").string());
    const Safetensors before = Safetensors::open(folder / "before");
    const auto values = [](const StoredTensor& stored) {
      return from_bytes(stored.bytes, stored.shape, DType::F32, device());
    };
    for (const StoredTensor& tensor : after.tensors()) {
      EXPECT_TRUE(all_close(values(state.at("model." + tensor.name)), values(tensor), 0));
      // SGD's first step is its velocity times the rate.
      const Tensor velocity = values(state.at("optimizer.sgd.velocity." + tensor.name));
      EXPECT_TRUE(all_close(values(before.at(tensor.name)) - velocity * 0.5, values(tensor), 1e-6))
          << tensor.name;
    }
  }
}

TEST_F(Resume, AnEvaluationAfterTheLastSaveIsNotLoggedTwice) {
  train_to_end(folder.options("whole"));
  train_until(10, folder.options());
  Appender(folder / "run/metrics.jsonl").write("{\"step\":10,\"val_loss\":1}\n");
  train_to_end(folder.resuming());
  expect_same_as_whole();
}

TEST_F(Resume, ADamagedLineCostsNoOtherMetrics) {
  train_until(10, folder.options());
  const std::string lines = "\r\n{\"step\": [\n" + read_file(folder / "run/metrics.jsonl");
  write_file(folder / "run/metrics.jsonl", lines);
  abandon_after(0, folder.resuming());
  EXPECT_EQ(read_file(folder / "run/metrics.jsonl"), lines);
}

TEST_F(Resume, NeedsOnlyTheCheckpointsFolder) {
  train_to_end(demanding("whole"));
  create_folder(folder / "run");
  fs::copy(folder / "whole/checkpoint", folder / "run/checkpoint");
  folder.write("run/.model.safetensors.3.tmp", "left by a kill");
  train_to_end(folder.resuming());
  for (const char* name : {"model.safetensors", "config.json", "tokenizer.json"}) {
    EXPECT_TRUE(read_file(folder / "run" / name) == read_file(folder / "whole" / name)) << name;
  }
  EXPECT_FALSE(is_file(folder / "run/.model.safetensors.3.tmp"));
  fs::remove(folder / "run/checkpoint/best-20.safetensors");
  EXPECT_TRUE(is_refused(folder.resuming(), {"best-20", "copy"}, ErrorKind::InvalidFile));
}

TEST_F(Resume, FindsInputsThatHaveMoved) {
  train_to_end(folder.options("old/base"));
  TrainOptions options = folder.options("old/run");
  options.settings = {.model = (folder / "old/base").string(),
                      .lora = 1,
                      .data = folder.file("old/a.txt", words(200)),
                      .eval_every = 1};
  train_until(1, options);
  fs::rename(folder / "old", folder / "new");
  options = folder.resuming("new/run");
  abandon_after(0, options);
  EXPECT_TRUE(LanguageModel::load(options.out, device()).parameters().lora());

  fs::rename(folder / "new/base", folder / "base");
  EXPECT_TRUE(is_refused(options, {"new/base", "new path as `model`"}, ErrorKind::Io));
  options.settings.model = (folder / "base").string();
  EXPECT_EQ(train_to_end(options).end, TrainEnd::Completed);
}

TEST_F(Resume, WritesThroughNoLink) {
  WEFT_NEEDS_POSIX("symbolic links for every user");
  train_until(1, folder.options());
  fs::remove(folder / "run/metrics.jsonl");
  fs::create_symlink(folder.write("other.txt", "mine"), folder / "run/metrics.jsonl");
  EXPECT_TRUE(is_refused(folder.resuming(), {"metrics.jsonl", "link"}, ErrorKind::InvalidFile));
  EXPECT_EQ(read_file(folder / "other.txt"), "mine");
}

TEST_F(Resume, TheRecordIsNotTakenOnTrust) {
  train_until(1, folder.options());
  const auto refuses = [&](std::string_view from, std::string_view to, std::string_view word,
                           ErrorKind kind = ErrorKind::InvalidFile) {
    edit_header(from, to);
    EXPECT_TRUE(is_refused(folder.resuming(), {word}, kind)) << to;
    edit_header(to, from);
  };
  refuses(R"(\"lr\":0.01)", R"(\"lr\":null)", "lr");
  refuses(R"(\"batch\":4)", R"(\"batch\":0)", "`batch`");
  refuses(R"(\"n_embd\":16)", R"(\"n_embd\":96)", "too small");
  refuses(R"(\"lora\":null)", R"(\"lora\":1024)", "no base");
  refuses(R"(\"type\":null)", R"(\"zeal\":true)", "`zeal`", ErrorKind::Unsupported);

  edit_header(train::open_checkpoint(folder / "run").record().hashes.batches, "00000000");
  abandon_after(0, folder.resuming());
  EXPECT_TRUE(folder.was_told("other tokens or batches"));
}

TEST_F(Resume, DamagedOrForeignCheckpointsAreExplained) {
  EXPECT_TRUE(is_refused(folder.resuming(), {"no run to resume"}));
  train_until(1, folder.options());
  const Path path = folder / "run/checkpoint/state.safetensors";
  std::string bytes = read_file(path);
  write_file(path, bytes.substr(0, bytes.size() - 1));
  EXPECT_TRUE(is_refused(folder.resuming(), {"state.safetensors"}, ErrorKind::InvalidFile));
  write_file(path, read_file(folder / "run/model.safetensors"));
  EXPECT_TRUE(is_refused(folder.resuming(), {"not a checkpoint"}, ErrorKind::InvalidFile));
  bytes[bytes.find('1', bytes.find("version"))] = '7';
  write_file(path, bytes);
  EXPECT_TRUE(is_refused(folder.resuming(), {"version 7", "newer"}, ErrorKind::Unsupported));
}

}  // namespace
}  // namespace weft::test
