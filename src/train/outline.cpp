#include "train/outline.h"

#include "base/fail.h"
#include "base/utf8.h"
#include "train/learner.h"
#include "train/numbers.h"

namespace weft::train {

std::string Outline::text() const {
  const TrainSettings& settings = record.settings;
  const ModelConfig& config = record.config;
  const bool is_split = *settings.micro_batch < *settings.batch;
  return concat("Model: ", count_text(config.parameter_count()), " parameters (layers ",
                config.layers, ", heads ", config.heads, ", width ", config.width, ", vocabulary ",
                config.vocabulary, ")\n", "Data:  ", count_text(training_tokens),
                " tokens for training, ", count_text(validation_tokens), " for validation\n",
                "Steps: ", *settings.steps, " of ", *settings.batch, " × ", *settings.context,
                " tokens (", rounded_text(epochs, 3), " epochs)",
                is_split ? concat(", in micro-batches of ", *settings.micro_batch) : "",
                *settings.recompute ? ", with recomputation" : "", ", in ",
                settings.precision == Precision::Mixed ? "mixed" : "f32", " precision and ",
                bytes_text(needed_bytes));
}

Outline outline_of(const Plan& plan, const Stepper& stepper) {
  const TrainSettings& settings = plan.settings();
  const TrainingWindows windows = plan.windows();
  Outline outline{.record = plan.record,
                  .training_tokens = plan.training.size(),
                  .validation_tokens = plan.validation.size(),
                  .epochs = static_cast<double>(*settings.steps * *settings.batch) /
                            static_cast<double>(windows.per_epoch()),
                  .needed_bytes = stepper.needed_bytes(),
                  .example_ids = plan.training.read(windows.start(0), *settings.context + 1)};
  outline.record.settings.micro_batch = stepper.fit().micro_batch;
  outline.record.settings.recompute = stepper.fit().recompute;
  if (plan.tokenizer) {
    outline.example_text = utf8::replace_invalid(plan.tokenizer->decode(outline.example_ids));
  }
  return outline;
}

Outline dry_run(const Device& device, const TrainOptions& options) {
  const Plan plan = make_plan(options, device);
  return outline_of(plan, Learner(plan, fit_of(plan.settings()), device).stepper());
}

}  // namespace weft::train
