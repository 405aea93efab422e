#include <weft/generate.h>
#include <weft/ops.h>
#include <weft/tokenizer.h>

#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "base/utf8.h"
#include "data/windows.h"
#include "train/outline.h"
#include "train/run_folder.h"
#include "train/run_report.h"
#include "workspace.h"

namespace weft::test {
namespace {

class TrainerTest : public testing::Test {
 protected:
  /// The loss of the model in the run's folder, found without the trainer.
  [[nodiscard]] double saved_loss(std::string_view text) const {
    const LanguageModel model = LanguageModel::load(options.out, device());
    return score(model, Tokenizer::load(options.out).encode(text)).loss;
  }

  void fine_tune(const Path& base) {
    settings.model = base.string();
    settings.layers = settings.heads = settings.width = settings.context = std::nullopt;
  }

  Workspace folder;
  TrainOptions options = folder.options();
  TrainSettings& settings = options.settings;
};

TEST_F(TrainerTest, TrainsALlamaFromAPresetAndThenFromItsFolder) {
  settings.preset = "smollm2-135m";
  settings.tokenizer = "char";
  train_to_end(options);
  const ModelConfig config = LanguageModel::load(options.out, device()).config();
  EXPECT_EQ(config.architecture, "llama");
  EXPECT_EQ(config.hidden, 64);  // 16 · 1,536 / 576, rounded up to whole blocks.
  const double first = saved_loss(words(200, 1));
  EXPECT_LT(first, std::log(16));

  settings.preset = settings.tokenizer = std::nullopt;
  fine_tune(options.out);
  options.out = (folder / "tuned").string();
  train_to_end(options);
  EXPECT_LT(saved_loss(words(200, 1)), first);
}

TEST_F(TrainerTest, LearnsAndLogsEveryStep) {
  settings.steps = 150;
  settings.eval_every = 100;
  const TrainStatus status = train_to_end(options);
  EXPECT_EQ(status.end, TrainEnd::Completed);

  const std::vector<Json> steps = folder.metrics("loss");
  ASSERT_EQ(steps.size(), 150U);
  for (std::int64_t i = 0; i < 150; ++i) {
    EXPECT_EQ(steps[i].get<int>("step"), i + 1);
    EXPECT_EQ(steps[i].get<int>("tokens"), (i + 1) * 32);
    EXPECT_GT(steps[i].get<double>("grad_norm"), 0);
  }
  EXPECT_NEAR(steps[0].get<double>("loss"), std::log(16), 0.1);  // 16 distinct characters.
  EXPECT_DOUBLE_EQ(steps[14].get<double>("lr"), 1e-2);
  EXPECT_DOUBLE_EQ(steps[149].get<double>("lr"), 1e-3);
  EXPECT_LT(status.best->loss, 1.2);

  const std::vector<Json> evaluations = folder.metrics("val_loss");
  ASSERT_EQ(evaluations.size(), 2U);
  EXPECT_EQ(evaluations[1].get<int>("step"), 150);
  EXPECT_NEAR(evaluations[1].get<double>("val_bits_per_byte"),
              evaluations[1].get<double>("val_loss") / std::numbers::ln2, 1e-9);
}

TEST_F(TrainerTest, KeepsTheBestModelAndStopsEarly) {
  // The better it spells the words, the worse it does on them backwards.
  const std::string forwards = words(100);
  const std::string backwards(forwards.rbegin(), forwards.rend());
  settings.val_data = folder.file("backwards.txt", backwards);
  settings.steps = 500;
  settings.eval_every = 5;
  settings.early_stop = 3;
  const TrainStatus status = train_to_end(options);
  EXPECT_EQ(status.end, TrainEnd::EarlyStop);
  EXPECT_EQ(status.step, status.best->step + 15);
  EXPECT_GT(status.evaluation->loss, status.best->loss + 1e-3);
  EXPECT_NEAR(saved_loss(backwards), status.best->loss, 1e-4);
}

TEST_F(TrainerTest, ValidationDependsOnNeitherSeedNorBatch) {
  train_to_end(options);
  const double loss = folder.metrics("val_loss").back().get<double>("val_loss");
  options.out = (folder / "again").string();
  fine_tune(folder / "run");
  settings.lr = 0;
  settings.seed = 9;
  settings.batch = 7;
  EXPECT_NEAR(train_until(1, options).base->loss, loss, 1e-6);
}

TEST_F(TrainerTest, ShortDataNeedsOneTokenBeyondTheContext) {
  settings.data = folder.file("short.txt", "abcdefgh");
  EXPECT_TRUE(is_refused(options, {"8 tokens", "at least 9"}));
  settings.data = folder.file("short.txt", "abcdefghi");
  settings.steps = 60;
  const TrainStatus status = train_to_end(options);
  EXPECT_FALSE(status.best);
  EXPECT_TRUE(folder.was_told("no validation"));
  EXPECT_LT(saved_loss("abcdefghi"), 0.5);
}

TEST_F(TrainerTest, TokenFilesNeedNoTokenizer) {
  // nanoGPT's format: bare little-endian uint16.
  std::string bytes;
  for (char id = 0; id < 100; ++id) bytes += {static_cast<char>(id % 31), '\0'};
  settings.data = folder.file("train.bin", bytes);
  settings.sample_every = 5;
  settings.vocabulary = 30;
  EXPECT_TRUE(is_refused(options, {"train.bin", "30"}, ErrorKind::InvalidFile));
  settings.vocabulary = 31;
  const TrainStatus status = train_to_end(options);
  EXPECT_FALSE(status.best->bits_per_byte);
  EXPECT_FALSE(status.sample);
  EXPECT_EQ(LanguageModel::load(options.out, device()).config().vocabulary, 31);
}

TEST_F(TrainerTest, TimeLimitEndsWithAnEvaluationAndACheckpoint) {
  settings.time_limit = 1e-9;
  const TrainStatus status = train_to_end(options);
  EXPECT_EQ(status.end, TrainEnd::TimeLimit);
  EXPECT_EQ(status.best->step, 1);
  EXPECT_EQ(folder.checkpoint_step(), 1);
}

TEST_F(TrainerTest, ReportHasCurvesAndEscapedSamples) {
  WEFT_NEEDS_POSIX("< in the name of a file");
  std::string text;
  while (text.size() < 400) text += "<script>&";
  settings.data = folder.file("<b>.txt", text);
  settings.sample_every = 10;
  const TrainStatus status = train_to_end(options);
  EXPECT_EQ(status.sample->step, 20);
  EXPECT_EQ(status.sample->text.size(), 200U);

  const std::string html = read_file(folder / "run/report.html");
  for (const char* part :
       {"<polyline", "<circle", "Step 10", "Step 20", "&lt;b&gt;.txt", "&amp;"}) {
    EXPECT_NE(html.find(part), std::string::npos) << part;
  }
  for (const char* part : {"<script", "://", "nan,", "inf,"}) {
    EXPECT_EQ(html.find(part), std::string::npos) << part;
  }
}

TEST_F(TrainerTest, NothingPutsMarkupIntoTheReport) {
  WEFT_NEEDS_POSIX("paths that are not Unicode");
  const std::string markup = "</title></pre></dd><img src=x onerror='a(\"b\")'>\x1b\xC0";
  train_to_end(options);
  const train::Checkpoint checkpoint = train::open_checkpoint(options.out);
  const auto tags_with = [&](const std::string& text) {
    train::RunRecord record = checkpoint.record();
    train::RunSettings& all = record.settings;
    record.folder = record.device_id = record.device_name = text;
    all.preset = all.model = all.tokenizer = all.type = text;
    all.data = Paths{text, text};
    all.val_data = all.freeze = all.lora_targets = all.roles = all.columns = all.data;
    const TempFolder empty;
    train::History history(empty.path(), 0, 0);
    history.add(TrainSample{1, text});
    const Paths texts{text};
    const auto page = [&](const std::optional<train::Comparison>& comparison) {
      return html_of(train::report_of(text, record, checkpoint.progress(), history, comparison));
    };
    std::string html = page({}) + page({{texts, texts, texts, texts, 1, 0, text}});
    EXPECT_TRUE(utf8::is_valid(html));
    std::erase_if(html, [](char c) {
      return std::string_view("<>\"'\x1b").find(c) == std::string_view::npos;
    });
    return html;
  };
  EXPECT_EQ(tags_with(markup), tags_with("plain"));
}

TEST_F(TrainerTest, DryRunShowsTheFirstSequenceAndWritesNothing) {
  const train::Outline outline = train::dry_run(device(), options);
  EXPECT_EQ(outline.training.tokens + outline.validation.tokens, std::ssize(words(1000)));
  EXPECT_EQ(outline.example_text->size(), 9U);
  EXPECT_NE(words(1000).find(*outline.example_text), std::string::npos);
  EXPECT_GT(outline.needed_bytes, 12U * outline.record.config.parameter_count());
  EXPECT_FALSE(is_folder(options.out));
}

TEST_F(TrainerTest, FirstStepIsTriedAgainInSmallerPartsWhenMemoryRunsOut) {
  settings.batch = 256;
  settings.steps = 2;
  const std::uint64_t needed = train::dry_run(device(), options).needed_bytes;
  const Device small = Device::open("cpu", {.memory_budget = 4 * needed});
  Trainer trainer(small, options);
  // What another user of the device takes after the plan is made.
  const auto floats = static_cast<std::int64_t>(needed * 13 / 16);
  const Tensor taken = tensor(std::vector<float>(floats), {floats}, small);
  evaluate({taken});
  while (trainer.step()) {
  }
  EXPECT_TRUE(folder.was_told("micro-batches of 128"));
  options.out = (folder / "roomy").string();
  EXPECT_NEAR(*train_to_end(options).loss, *trainer.status().loss, 1e-4);
}

class TrainerOnDevice : public TrainerTest, public testing::WithParamInterface<std::string> {};

TEST_P(TrainerOnDevice, NanGradientStopsBeforeItsUpdate) {
  const Device& on = device(GetParam());
  settings.data = folder.token_file("a.bin", std::vector<std::int32_t>(1000, 1));
  settings.vocabulary = 3;
  settings.val_fraction = 0;
  settings.save_every = 3;
  settings.precision = Precision::F32;

  // Token 2 has a NaN embedding, and only step 5 reads it.
  std::vector<std::int32_t> ids(1000, 1);
  ids[data::TrainingWindows(data::TokenStream(ids), 8, 0).start(16) + 3] = 2;
  settings.data = folder.token_file("a.bin", ids);
  const LanguageModel base = LanguageModel::random(
      {.layers = 1, .heads = 2, .width = 16, .context = 8, .vocabulary = 3, .tied_head = false}, 0,
      device());
  const Variable table = base.parameters().list().front().variable;
  ASSERT_EQ(table.value().shape(), (Shape{3, 16}));
  table.assign(table.value() * tensor({1.0F, 1.0F, NAN}, {3, 1}, device()));
  base.save((folder / "base").string());
  fine_tune(folder / "base");
  settings.vocabulary.reset();

  Trainer trainer(on, options);
  const auto run = [&] {
    while (trainer.step()) {
    }
  };
  EXPECT_TRUE(fails(run, ErrorKind::Numeric, {"gradient of step 5", "checkpoint of step 3"}));
  EXPECT_TRUE(fails(run, ErrorKind::InvalidArgument, {"resume"}));
  EXPECT_EQ(folder.checkpoint_step(), 3);
  EXPECT_EQ(folder.metrics("loss").size(), 4U);
  EXPECT_TRUE(
      std::isfinite(score(LanguageModel::load(options.out, device()), std::vector{1, 1}).loss));
}

TEST_P(TrainerOnDevice, MemoryDoesNotCreep) {
  const Device& on = device(GetParam());
  settings.steps = 1001;
  settings.eval_every = 25;
  settings.save_every = 100;
  Trainer trainer(on, options);
  const auto stats_at = [&](std::int64_t step) {
    while (trainer.status().step < step) trainer.step();
    return on.stats();
  };
  const DeviceStats early = stats_at(100);
  const DeviceStats late = stats_at(1000);
  EXPECT_EQ(late.bytes, early.bytes);
  EXPECT_EQ(late.objects, early.objects);
}

INSTANTIATE_TEST_SUITE_P(, TrainerOnDevice, testing::ValuesIn(drivers()), device_name);

}  // namespace
}  // namespace weft::test
