// What a run leaves behind, and says, when something goes wrong.

#include <weft/chat.h>

#include <cmath>
#include <fstream>

#include "base/fail.h"
#include "workspace.h"

namespace weft::test {
namespace {

class Outcome : public testing::Test {
 protected:
  /// Trains the model in "run", and returns the options for an adapter of it in "lora".
  [[nodiscard]] TrainOptions adapting(double rate) {
    train_to_end(options);
    TrainOptions tuning = folder.options("lora");
    tuning.settings = {.model = options.out,
                       .lora = 4,
                       .data = options.settings.data,
                       .steps = 10,
                       .lr = rate,
                       .sample_every = 0};
    return tuning;
  }

  [[nodiscard]] static testing::AssertionResult ends_in_error(
      const TrainOptions& options, std::initializer_list<std::string_view> words) {
    return fails([&] { train_to_end(options); }, ErrorKind::Numeric, words);
  }

  Workspace folder;
  TrainOptions options = folder.options();
};

TEST_F(Outcome, AModelThatIsWorseThanItsBaseIsNoResult) {
  EXPECT_TRUE(ends_in_error(adapting(50), {"did not improve", "`lr`"}));
  EXPECT_FALSE(is_file(folder / "lora/adapter_model.safetensors"));
  EXPECT_TRUE(is_file(folder / "lora/checkpoint/adapter_model.safetensors"));
  EXPECT_EQ(folder.checkpoint_step("lora"), 10);
}

TEST_F(Outcome, NorIsARuinedOneWithoutValidation) {
  options.settings.val_fraction = 0;
  options.settings.lr = 5;
  EXPECT_TRUE(ends_in_error(options, {"worse"}));
  EXPECT_FALSE(is_file(folder / "run/model.safetensors"));
}

TEST_F(Outcome, TheOldRunStaysUntilTheNewOneHasAModel) {
  train_to_end(options);
  const std::string model = read_file(folder / "run/model.safetensors");
  options.overwrite = true;
  {
    const Trainer never_steps(device(), options);
  }
  options.settings.lr = 5;
  EXPECT_TRUE(ends_in_error(options, {"keeps what it held"}));
  EXPECT_TRUE(read_file(folder / "run/model.safetensors") == model);

  options.settings.lr = 2e-2;
  train_until(5, options);
  EXPECT_TRUE(read_file(folder / "run/model.safetensors") == model);
  EXPECT_EQ(train_to_end(folder.resuming()).step, 20);
  EXPECT_FALSE(read_file(folder / "run/model.safetensors") == model);
  EXPECT_FALSE(is_folder(folder / "run/.replacement"));
}

TEST_F(Outcome, OneCommandStartsARunAndResumesIt) {
  train_to_end(folder.options("whole"));
  options.resume = true;
  folder.write("run/slurm-1.out", "");
  train_until(7, options);
  train_to_end(options);
  EXPECT_EQ(folder.metrics("loss"), folder.metrics("loss", "whole"));
}

TEST_F(Outcome, TheRateAndThePrecisionMayChangeOnResuming) {
  options.settings.precision = Precision::Mixed;
  options.settings.steps = 30;
  train_until(10, options);
  TrainOptions resuming = folder.resuming();
  resuming.settings = {.precision = Precision::F32, .lr = 1e-4};
  train_until(20, resuming);
  resuming.settings = {.precision = Precision::Mixed};
  train_to_end(resuming);
  EXPECT_TRUE(folder.was_told("`precision` mixed → f32"));
  EXPECT_NEAR(folder.metrics("loss").back().get<double>("lr"), 1e-5, 1e-9);
}

TEST_F(Outcome, SkippedStepsAreCounted) {
  // One target in a batch has a gradient that overflows at the first loss scale.
  options.settings.precision = Precision::Mixed;
  options.settings.context = options.settings.batch = 1;
  options.settings.lr = 1e-3;
  const TrainStatus status = train_to_end(options);
  EXPECT_GT(status.skipped_steps, 0);
  EXPECT_EQ(status.skipped_steps, std::ssize(folder.metrics("skipped")));
  EXPECT_NE(read_file(folder / "run/report.html").find(concat(status.skipped_steps, " skipped")),
            std::string::npos);
}

TEST_F(Outcome, ATokenFileThatChangesIsNamedAndTheCheckpointStays) {
  for (const std::ios::openmode mode : {std::ios::trunc, std::ios::in}) {
    const Workspace own;
    options.out = (own / "run").string();
    options.settings.data = own.token_file("tokens.bin", std::vector(5000, 1));
    options.settings.vocabulary = 4;
    options.settings.save_every = 2;
    const Path file = own / "tokens.bin";
    std::filesystem::last_write_time(
        file, std::filesystem::last_write_time(file) - std::chrono::hours(1));
    Trainer trainer(device(), options);
    for (int step = 0; step < 3; ++step) trainer.step();
    const bool was_written = !(std::fstream(file, std::ios::out | mode) << "changed").fail();
    if (mode == std::ios::trunc && !was_written)
      continue;  // Windows lets nobody cut a mapped file short.
    EXPECT_TRUE(fails([&] { trainer.step(); }, ErrorKind::Io, {"tokens.bin", "changed"}));
    EXPECT_EQ(own.checkpoint_step(), 2);
  }
}

// In a base that never saw them, the last tokens have rows of zeros. No hidden state can then make
// the end of text likelier than the token after it.
TEST_F(Outcome, AnAdapterLearnsAnEndThatItsBaseNeverSaw) {
  const Tokenizer tokenizer = Tokenizer::train_bpe("", 257);
  const std::string base = (folder / "base").string();
  const LanguageModel model = LanguageModel::random({.architecture = "llama",
                                                     .layers = 1,
                                                     .heads = 2,
                                                     .width = 32,
                                                     .context = 64,
                                                     .vocabulary = 300,
                                                     .tied_head = false},
                                                    1, device());
  const Variable head = model.parameters().at("lm_head.weight").variable;
  head.assign(
      where(reshape(arange(300, DType::I32, device()), {300, 1}) < 250, head.value() * 10, 0));
  model.save(base);
  tokenizer.save(base);
  options.settings = {.model = base,
                      .lora = 8,
                      .data = folder.file("a.jsonl", R"({"prompt": "q", "completion": "ok"})"),
                      .steps = 60,
                      .lr = 1e-2};
  train_to_end(options);
  const Generation reply =
      Generator(LanguageModel::load(options.out, device()), tokenizer)
          .generate(tokenizer.encode("q"), {.max_tokens = 9, .temperature = 0});
  EXPECT_EQ(reply.text, "ok");
  EXPECT_EQ(reply.finish_reason, FinishReason::Stop);
}

TEST_F(Outcome, AFailedSampleIsANoticeAndTheRunGoesOn) {
  // The data has no "Z", whose embedding is not finite. The model soon draws one.
  const Tokenizer tokenizer = Tokenizer::characters("abZ");
  const std::string base = (folder / "base").string();
  const LanguageModel model = LanguageModel::random({.architecture = "llama",
                                                     .layers = 1,
                                                     .heads = 2,
                                                     .width = 16,
                                                     .context = 64,
                                                     .vocabulary = 3,
                                                     .tied_head = false},
                                                    1, device());
  const Variable table = model.parameters().at("model.embed_tokens.weight").variable;
  table.assign(where(reshape(arange(3, DType::I32, device()), {3, 1}) > 0, table.value(), NAN));
  model.save(base);
  tokenizer.save(base);
  options.settings = {.model = base,
                      .context = 8,
                      .lora = 2,
                      .data = folder.file("a.txt", "abababababab"),
                      .val_fraction = 0,
                      .steps = 4,
                      .lr = 1e-6,
                      .sample_every = 2};
  EXPECT_EQ(train_to_end(options).step, 4);
  EXPECT_TRUE(folder.was_told("no sample of step 2"));
}

}  // namespace
}  // namespace weft::test
