#include "train/outline.h"

#include "base/fail.h"
#include "base/utf8.h"
#include "train/learner.h"
#include "train/numbers.h"

namespace weft::train {
namespace {

std::string counts_text(const DataCounts& counts) {
  if (counts.examples == 0) return concat(count_text(counts.tokens), " tokens");
  return concat(counts.examples, " examples (", count_text(counts.tokens), " tokens, ",
                count_text(counts.targets), " of them learnt)");
}

std::string trained_text(const TrainSettings& settings, std::int64_t count) {
  if (settings.lora)
    return concat(", frozen; an adapter of rank ", *settings.lora, " trains ", count_text(count));
  return settings.freeze ? concat(", of which ", count_text(count), " train") : "";
}

std::string marked(const Example& example, const std::optional<Tokenizer>& tokenizer) {
  std::string text;
  for (std::int64_t i = 0; i < example.size(); ++i) {
    const bool is_target = example.is_target[i];
    if (!tokenizer && i > 0) text += ' ';
    if (is_target && !example.is_target[i - 1]) text += "⟦";
    text += tokenizer ? concat(tokenizer->token(example.ids[i])) : concat(example.ids[i]);
    if (is_target && (i + 1 == example.size() || !example.is_target[i + 1])) text += "⟧";
  }
  return utf8::replace_invalid(text);
}

}  // namespace

std::string Outline::text() const {
  const TrainSettings& settings = record.settings;
  const ModelConfig& config = record.config;
  const bool is_split = *settings.micro_batch < *settings.batch;
  return concat("Model: ", count_text(config.parameter_count()), " parameters (layers ",
                config.layers, ", heads ", config.heads, ", width ", config.width, ", vocabulary ",
                config.vocabulary, ')', trained_text(settings, trained_parameters),
                "\nData:  ", counts_text(training), " for training, ", counts_text(validation),
                " for validation\n", "Steps: ", *settings.steps, " of ", *settings.batch, " × ",
                *settings.context, " tokens (", rounded_text(epochs, 3), " epochs)",
                is_split ? concat(", in micro-batches of ", *settings.micro_batch) : "",
                *settings.recompute ? ", with recomputation" : "", ", in ",
                settings.precision == Precision::Mixed ? "mixed" : "f32", " precision and ",
                bytes_text(needed_bytes));
}

Outline outline_of(const Plan& plan, const Learner& learner) {
  const TrainSettings& settings = plan.settings();
  const Stepper& stepper = learner.stepper();
  Outline outline{.record = plan.record,
                  .trained_parameters = learner.model().parameters().trainable_count(),
                  .training = plan.data.training_counts,
                  .validation = plan.data.validation_counts,
                  .epochs = static_cast<double>(*settings.steps * *settings.batch) /
                            static_cast<double>(plan.data.rows_per_epoch),
                  .needed_bytes = stepper.needed_bytes(),
                  .example = plan.data.shown,
                  .marked_example = marked(plan.data.shown, plan.tokenizer)};
  outline.record.settings.micro_batch = stepper.fit().micro_batch;
  outline.record.settings.recompute = stepper.fit().recompute;
  if (plan.tokenizer) {
    outline.example_text = utf8::replace_invalid(plan.tokenizer->decode(outline.example.ids));
  }
  return outline;
}

Outline dry_run(const Device& device, const TrainOptions& options) {
  const Plan plan = make_plan(options, device);
  return outline_of(plan, Learner(plan, fit_of(plan.settings()), device));
}

}  // namespace weft::train
