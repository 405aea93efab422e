#include <weft/tokenizer.h>

#include <cmath>
#include <random>

#include "data/pair_packing.h"
#include "oracle/answers.h"
#include "oracle/tiny_llama.h"
#include "workspace.h"

namespace weft::test {
namespace {

const Json& trl() { return answers("preferences"); }

class Dpo : public DeviceTest {
 protected:
  Dpo() {
    const std::string base = (folder / "base").string();
    tiny_llama(llama_config("llama2"), test::device()).save(base);
    Tokenizer::characters(trl().get<std::string>("alphabet"), true).save(base);
    settings = {.model = base,
                .dpo_beta = trl().get<double>("beta"),
                .data = folder.file("pairs.json", trl().at("pairs").dump()),
                .val_fraction = 0,
                .steps = 10,
                .batch = 5,
                .precision = Precision::F32,
                .lr = trl().get<double>("lr"),
                .schedule = optim::Schedule::Kind::Constant,
                .warmup = 0,
                .weight_decay = 0,
                .sample_every = 0};
  }

  /// Starts from the adapter that TRL started from.
  void use_lora() {
    const LanguageModel model =
        LanguageModel::load(*settings.model, test::device())
            .with_lora({.rank = 2, .alpha = 4, .targets = trl().get<Paths>("targets")});
    std::vector<Weight> weights;
    for (const nn::Parameter& parameter : model.parameters().list()) {
      if (parameter.frozen) continue;
      Weight& own = weights.emplace_back(formula(parameter.spec.name, parameter.spec.shape));
      if (own.name.ends_with("B.weight")) std::ranges::fill(own.values, 0);
      own.name.insert(0, "base_model.model.");
    }
    settings.model = (folder / "adapter").string();
    model.save(*settings.model);
    folder.write("adapter/adapter_model.safetensors", safetensors_of(weights));
  }

  void expect_figures(const char* name) const {
    const std::vector<Json> steps = folder.metrics("loss");
    ASSERT_EQ(steps.size(), 10);
    for (const Json& figure : trl().at(name).members()) {
      // Before the first update, rounding alone decides which reply is ahead.
      for (std::size_t i = figure.key() == "reward_accuracy" ? 1 : 0; i < steps.size(); ++i) {
        EXPECT_NEAR(steps[i].get<double>(figure.key()), figure.items()[i].as<double>(), 1e-3)
            << figure.key() << " of step " << i + 1;
      }
    }
  }

  Workspace folder;
  TrainOptions options = folder.options();
  TrainSettings& settings = options.settings;
};

TEST_P(Dpo, ByLoraInPartsFollowsTrl) {
  use_lora();
  settings.micro_batch = 3;
  train_to_end(options, device());
  expect_figures("lora");
}

INSTANTIATE_TEST_SUITE_P(, Dpo, testing::ValuesIn(drivers()), device_name);

class DpoOnCpu : public Dpo {};

TEST_P(DpoOnCpu, InFullFollowsTrl) {
  train_to_end(options);
  expect_figures("full");
}

TEST_P(DpoOnCpu, ResumesExactlyWithDropout) {
  settings.lora = 2;
  settings.lora_dropout = 0.2;
  settings.batch = 2;
  settings.val_fraction.reset();
  settings.val_data = settings.data;
  settings.eval_every = 5;
  train_until(3, options);
  const TrainStatus status = train_to_end(folder.resuming());
  options.out = (folder / "whole").string();
  train_to_end(options);
  EXPECT_TRUE(folder.metrics("step") == folder.metrics("step", "whole"));
  EXPECT_NEAR(status.base->loss, std::log(2), 1e-5);
  EXPECT_GT(status.best->rewards->margin, 0);

  settings.lora_dropout = 0;
  options.out = (folder / "plain").string();
  train_to_end(options);
  EXPECT_FALSE(folder.metrics("loss") == folder.metrics("loss", "plain"));
}

TEST_P(DpoOnCpu, ARunThatGrowsComparesItsNewPairsWithTheBase) {
  settings.batch = 1;
  options.out = (folder / "whole").string();
  train_to_end(options);
  options.out = (folder / "run").string();
  settings.steps = 2;
  train_to_end(options);
  TrainOptions more = folder.resuming();
  more.settings.steps = 10;
  train_to_end(more);
  EXPECT_TRUE(folder.metrics("loss") == folder.metrics("loss", "whole"));
}

TEST_P(DpoOnCpu, RanksShareThePairs) {
  run_ranks(3, options, [](TrainOptions& own) { train_to_end(own); });
  expect_figures("full");
}

TEST_P(DpoOnCpu, NeedsABaseAndOnlyPreferences) {
  const Paths pairs = *settings.data;
  settings.data = folder.file("plain.jsonl", R"({"prompt": "a", "completion": "b"})");
  EXPECT_TRUE(is_refused(options, {"`dpo_beta`", "rejected"}));
  settings.data->insert(settings.data->begin(), pairs[0]);
  EXPECT_TRUE(
      is_refused(options, {"line 1 of", "plain.jsonl", "one kind"}, ErrorKind::InvalidFile));
  settings = {.data = pairs};
  EXPECT_TRUE(is_refused(options, {"`model`"}));
}

INSTANTIATE_TEST_SUITE_P(, DpoOnCpu, testing::Values("cpu"), device_name);

TEST(PackedPairs, HoldEverySequenceWholeWithinTheLimit) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 200; ++trial) {
    const auto draw = [&](std::int64_t most) {
      return static_cast<std::int64_t>(1 + (random() % most));
    };
    data::Batch pairs(draw(9), draw(70), data::Layout::Pair);
    for (std::int64_t sequence = 0; sequence < 2 * pairs.rows; ++sequence) {
      for (std::int64_t i = draw(pairs.context) - 1; i >= 0; --i)
        pairs.targets[(sequence * pairs.context) + i] =
            static_cast<std::int32_t>((100 * sequence) + i);
    }
    const std::int64_t limit = pairs.context * draw(4);
    const data::Batch packed = pack_pairs(pairs, 0, pairs.rows, pairs.rows + draw(2) - 1, limit);
    EXPECT_LE(packed.context, limit);
    EXPECT_EQ(packed.target_count(), pairs.target_count());
    for (std::size_t i = 0; i < packed.ids.size(); ++i) {
      if (packed.targets[i] < 0) continue;
      ASSERT_EQ(packed.targets[i], (100 * packed.sequence_ids[i]) + packed.positions[i]);
    }
  }
}

}  // namespace
}  // namespace weft::test
