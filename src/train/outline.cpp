#include "train/outline.h"

#include <algorithm>

#include "base/fail.h"
#include "base/utf8.h"
#include "report/numbers.h"
#include "text/definition.h"
#include "train/learner.h"

namespace weft::train {
namespace {

std::string counts_text(const data::DataCounts& counts) {
  if (counts.examples == 0) return concat(report::count_text(counts.tokens), " tokens");
  return concat(counts.examples, " examples (", report::count_text(counts.tokens), " tokens, ",
                report::count_text(counts.targets), " of them learnt)");
}

std::string trained_text(const RunSettings& settings, std::int64_t count) {
  if (settings.lora)
    return concat(", frozen; an adapter of rank ", *settings.lora, " trains ",
                  report::count_text(count));
  return settings.freeze ? concat(", of which ", report::count_text(count), " train") : "";
}

/// For each token, whether it continues text that only spells a special token.
std::vector<bool> continues_spelling(const data::Example& example, const Tokenizer& tokenizer) {
  std::string whole;
  std::vector<std::size_t> starts;
  for (const std::int32_t id : example.ids) {
    starts.push_back(whole.size());
    whole += tokenizer.token(id);
  }
  std::vector<bool> continues(starts.size());
  for (const text::AddedToken& token : tokenizer.definition().added) {
    if (!token.special) continue;
    for (auto at = whole.find(token.text); at != std::string::npos;
         at = whole.find(token.text, at + 1)) {
      auto start = std::ranges::upper_bound(starts, at);
      for (; start != starts.end() && *start < at + token.text.size(); ++start)
        continues[start - starts.begin()] = true;
    }
  }
  return continues;
}

std::string marked(const data::Example& example, const std::optional<Tokenizer>& tokenizer) {
  const std::vector<bool> is_spelt =
      tokenizer ? continues_spelling(example, *tokenizer) : std::vector<bool>(example.ids.size());
  std::string text;
  for (std::int64_t i = 0; i < example.size(); ++i) {
    const bool is_target = example.is_target[i];
    if (!tokenizer && i > 0) text += ' ';
    if (is_spelt[i]) text += "·";
    if (is_target && !example.is_target[i - 1]) text += "⟦";
    text += tokenizer ? concat(tokenizer->token(example.ids[i])) : concat(example.ids[i]);
    if (is_target && (i + 1 == example.size() || !example.is_target[i + 1])) text += "⟧";
  }
  if (std::find(is_spelt.begin(), is_spelt.end(), true) != is_spelt.end()) {
    text += "\n\nWhat is divided by · is ordinary text, and not the special token that it spells.";
  }
  return utf8::replace_invalid(text);
}

}  // namespace

std::string Outline::text() const {
  const RunSettings& settings = record.settings;
  const ModelConfig& config = record.config;
  const bool is_split = *settings.micro_batch < settings.batch;
  return concat("Model: ", report::count_text(config.parameter_count()), " parameters (layers ",
                config.layers, ", heads ", config.heads, ", width ", config.width, ", vocabulary ",
                config.vocabulary, ')', trained_text(settings, trained_parameters),
                "\nData:  ", counts_text(training), " for training, ", counts_text(validation),
                " for validation\n", "Steps: ", settings.steps, " of ", settings.batch,
                settings.dpo_beta ? " pairs of up to " : " × ", settings.context, " tokens (",
                report::rounded_text(epochs, 3), " epochs)",
                is_split ? concat(", in micro-batches of ", *settings.micro_batch) : "",
                *settings.recompute ? ", with recomputation" : "", ", in ",
                settings.precision == Precision::F32 ? "f32" : "mixed", " precision and ",
                bytes_text(needed_bytes));
}

Outline outline_of(const Plan& plan, const Learner& learner) {
  const RunSettings& settings = plan.settings();
  const Stepper& stepper = learner.stepper();
  Outline outline{.record = plan.record,
                  .trained_parameters = learner.model().parameters().trainable_count(),
                  .training = plan.data.training_counts,
                  .validation = plan.data.validation_counts,
                  .epochs = static_cast<double>(settings.steps * settings.batch) /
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
