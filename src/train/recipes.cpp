#include "train/recipes.h"

#include <weft/language_model.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "base/fail.h"
#include "models/family.h"
#include "train/settings.h"

namespace weft::train {
namespace {

constexpr double kMostBatchTokens = 1 << 26;
constexpr std::int64_t kFineTuningBatch = 8;

/// nanoGPT's.
TrainSettings character_recipe(bool small) {
  return {.steps = small ? 2000 : 5000,
          .batch = small ? 12 : 64,
          .lr = 1e-3,
          .betas = {{0.9, 0.99}},
          .weight_decay = 0.1,
          .dropout = small ? 0.0 : 0.2,
          .eval_every = 250};
}

/// The `char` recipe with Muon, which bears a higher rate, and a schedule that ends before a
/// megabyte of text is learnt by heart. On a matrix of 384 × 384 this rate makes steps of spectral
/// norm 0.012, where Muon's authors use 0.02 on larger batches.
TrainSettings modern_recipe() {
  TrainSettings recipe = character_recipe(false);
  recipe.steps = 1000;
  recipe.optimizer = TrainOptimizer::Muon;
  recipe.lr = 3e-3;
  recipe.eval_every = 50;
  return recipe;
}

/// The rates that the GPT-3 paper has for models of these sizes, with a batch that suits one GPU.
TrainSettings large_recipe(std::int64_t width) {
  return {.steps = 20000,
          .batch = 64,
          .lr = width <= 768 ? 6e-4 : (width <= 1024 ? 3e-4 : 2e-4),
          .betas = {{0.9, 0.95}},
          .weight_decay = 0.1,
          .dropout = 0.0,
          .eval_every = 250};
}

TrainSettings preset_recipe(const std::string& preset) {
  if (preset == "modern") return modern_recipe();
  if (is_for_characters(preset)) return character_recipe(preset == "char-small");
  return large_recipe(ModelConfig::preset(preset).width);
}

/// A model is tuned with the dropout that it was trained with. An adapter starts at zero and has
/// few values, so it takes a higher rate and needs nothing to hold it back.
TrainSettings fine_tuning_recipe(const TrainSettings& given, std::string_view architecture) {
  TrainSettings recipe{
      .epochs = 3.0,
      .lr = given.lora ? 3e-4 : 5e-5,
      .betas = {{0.9, 0.999}},
      .weight_decay = given.lora ? 0.0 : 0.01,
      .dropout = given.lora || architecture.empty()
                     ? 0.0
                     : models::family_of({std::string(architecture)}).facts().dropout};
  if (given.dpo_beta) {
    // DPO's gradient is a sum over whole replies, and high rates make the model forget how to
    // write. Dropout would add noise to a small difference of two large sums.
    recipe.lr = given.lora ? 5e-5 : 1e-6;
    recipe.dropout = 0.0;
  }
  if (given.lora) recipe.lora_alpha = 2.0 * static_cast<double>(*given.lora);
  return recipe;
}

/// The recipes are for updates of the size of AdamW's, whose weight decay is apart from them.
void adapt(TrainSettings& recipe, TrainOptimizer optimizer) {
  if (optimizer == TrainOptimizer::Sgd) *recipe.lr *= 100;
  if (optimizer == TrainOptimizer::Sgd || optimizer == TrainOptimizer::Adam)
    recipe.weight_decay = 0;
}

}  // namespace

bool is_for_characters(std::string_view preset) {
  return preset == "char" || preset == "char-small" || preset == "modern";
}

TrainSettings with_recipe(TrainSettings given, std::string_view architecture) {
  if (!given.model && !given.preset) given.preset = "char-small";
  TrainSettings recipe =
      given.model ? fine_tuning_recipe(given, architecture) : preset_recipe(*given.preset);
  if (given.steps) recipe.epochs.reset();
  if (given.optimizer) adapt(recipe, *given.optimizer);
  fill(given, recipe);
  fill(given, {.time_limit = 0.0,
               .early_stop = 0,
               .optimizer = TrainOptimizer::AdamW,
               .min_lr = *given.lr / 10,
               .schedule = optim::Schedule::Kind::Cosine,
               .clip = 1.0,
               .seed = 0U,
               .save_every = 0,
               .sample_every = 1000});
  check_values(given);
  return given;
}

void settle_length(TrainSettings& settings, std::int64_t rows) {
  settings.batch = settings.batch.value_or(kFineTuningBatch);
  const auto batch = static_cast<double>(*settings.batch);
  require(batch * static_cast<double>(*settings.context) <= kMostBatchTokens, "A step of ",
          *settings.batch, " sequences of ", *settings.context, " tokens is beyond the limit of ",
          static_cast<std::int64_t>(kMostBatchTokens), " tokens; lower `batch`.");
  if (settings.epochs) {
    const double steps = std::ceil(*settings.epochs * static_cast<double>(rows) / batch);
    require(steps <= kMostSteps, "`epochs` ", *settings.epochs, " makes ", steps,
            " steps, which is too many; lower it.");
    settings.steps = static_cast<std::int64_t>(steps);
  }
  const std::int64_t tenth = *settings.steps / 10;
  const std::int64_t longest_warmup = settings.preset.value_or("").starts_with("gpt2") ? 700 : 100;
  fill(settings, {.warmup = std::min(tenth, longest_warmup),
                  .eval_every = std::clamp<std::int64_t>(tenth, 10, 250)});
}

}  // namespace weft::train
