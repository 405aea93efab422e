#include "train/settings.h"

#include <cmath>

#include "train/plan.h"
#include "train/recipes.h"
#include "workspace.h"

namespace weft::train {
namespace {

using test::is_refused;

void expect_settings(const RunSettings& settings, std::string_view expected) {
  const Json actual = to_json(as_given(settings));
  const Json wanted = Json::parse(expected, "the expected settings");
  for (const Json& value : wanted.members()) {
    EXPECT_EQ(actual.at(value.key()).dump(), value.dump()) << value.key();
  }
}

TEST(Settings, CharacterPresetsBringTheirRecipes) {
  WEFT_NEEDS_TEST_DATA();
  const test::Paths data{test::data_path("text/tinyshakespeare.txt").string()};
  const Plan large = make_plan({.settings = {.preset = "char", .data = data}}, test::device());
  const Plan small =
      make_plan({.settings = {.preset = "char-small", .data = data}}, test::device());
  expect_settings(large.settings(), R"({"layers": 6, "heads": 6, "width": 384, "context": 256,
                                        "batch": 64, "dropout": 0.2, "steps": 5000})");
  expect_settings(small.settings(), R"({"layers": 4, "heads": 4, "width": 128, "context": 64,
                                        "batch": 12, "dropout": 0.0, "steps": 2000})");
  for (const Plan* plan : {&large, &small}) {
    expect_settings(plan->settings(), R"({"vocabulary": 65, "lr": 0.001, "min_lr": 0.0001,
        "schedule": "cosine", "warmup": 100, "betas": [0.9, 0.99], "weight_decay": 0.1, "clip": 1.0,
        "eval_every": 250})");
    EXPECT_EQ(plan->data.training_counts.tokens, 1003854);  // As nanoGPT splits it.
    EXPECT_EQ(plan->data.validation_counts.tokens, 111540);
  }
}

TEST(Settings, EpochsBecomeSteps) {
  test::Workspace folder;
  TrainOptions options = folder.options();
  options.settings.data = folder.file("a.txt", std::string(81, 'a'));
  options.settings.val_fraction = 0;
  options.settings.steps.reset();
  options.settings.epochs = 2.5;
  EXPECT_EQ(make_plan(options, test::device()).settings().steps, 7);  // 25 windows, 4 at a time.
}

TEST(Settings, SurviveJson) {
  const TrainSettings settings = with_recipe({.data = test::Paths{"a b", "c"},
                                              .precision = Precision::Mixed,
                                              .lr = 1.0 / 3,
                                              .schedule = optim::Schedule::Kind::Wsd,
                                              .seed = ~std::uint64_t{0}});
  const TrainSettings back = settings_from_json(Json::parse(to_json(settings).dump(), "settings"));
  EXPECT_EQ(to_json(back).dump(), to_json(settings).dump());
  EXPECT_EQ(back.lr, settings.lr);
  EXPECT_EQ(back.seed, settings.seed);
}

TEST(Settings, NonsenseIsRefusedByNameAndLeavesNoFolder) {
  test::Workspace folder;
  const auto with = [&](auto member, const auto& value) {
    TrainOptions options = folder.options();
    options.settings.*member = value;
    return options;
  };
  using S = TrainSettings;
  EXPECT_TRUE(is_refused(with(&S::batch, 0), {"`batch`", "at least 1"}));
  EXPECT_TRUE(is_refused(with(&S::dropout, 1), {"`dropout`"}));
  EXPECT_TRUE(is_refused(with(&S::lr, NAN), {"`lr`"}));
  EXPECT_TRUE(is_refused(with(&S::min_lr, 1), {"`min_lr`", "`lr`"}));
  EXPECT_TRUE(is_refused(with(&S::betas, std::vector{0.9}), {"`betas`"}));
  EXPECT_TRUE(is_refused(with(&S::betas, std::vector{0.9, 1.0}), {"`betas`"}));
  EXPECT_TRUE(is_refused(with(&S::epochs, 1), {"`steps`", "`epochs`"}));
  EXPECT_TRUE(is_refused(with(&S::data, std::nullopt), {"`data`"}));
  EXPECT_TRUE(is_refused(with(&S::model, "base"), {"`model`", "`layers`"}));
  EXPECT_TRUE(is_refused(with(&S::preset, "gpt3"), {"gpt3"}));
  EXPECT_TRUE(is_refused(with(&S::heads, 3), {"heads"}));
  EXPECT_TRUE(is_refused(with(&S::vocabulary, 3), {"tokenizer", "`vocabulary`"}));
  EXPECT_TRUE(is_refused(with(&S::val_fraction, 0.999), {"`val_fraction`"}));
  EXPECT_TRUE(is_refused(with(&S::val_data, folder.file("one.txt", "a")), {"`val_data`"}));
  EXPECT_TRUE(is_refused(with(&S::val_data, folder.token_file("a.bin", {1, 2})), {"mix"}));
  EXPECT_FALSE(is_folder(folder / "run"));
}

}  // namespace
}  // namespace weft::train
