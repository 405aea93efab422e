#include "eval/exam.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include "data/dataset.h"
#include "data/groups.h"
#include "eval/scorer.h"
#include "generate/inference.h"

namespace weft::eval {

Exam::Exam(const Tokenizer& tokenizer, const ModelConfig& config, ExamOptions options)
    : options_(std::move(options)), tokenizer_(tokenizer) {
  const data::Listener& listener = options_.listener;
  std::int64_t& context = options_.context;
  require(context <= config.context, "`context` ", context, " is beyond the model's ",
          config.context, " positions; lower it.");
  ThreadPool pool(options_.threads);
  data::Corpus corpus =
      data::Corpus::open(options_.data, {}, pool, listener, options_.reading, data::Use::Testing);
  require(corpus.is_text(), "`data` must be records or text, since token files have no replies.");
  files_ = paths_of(corpus.files);
  corpus.read_examples(options_.roles, listener);
  for (data::Record& record : corpus.records) record.rejected.reset();

  const data::ExampleEncoder encoder = data::encoder_for(
      {&corpus}, tokenizer, std::time(nullptr), context > 0 ? context : config.context, listener);
  data::tell_unused_fields({corpus.records}, encoder, listener);
  std::vector<data::Group> groups = data::encode_all(corpus.records, encoder, pool, listener);
  if (context == 0)
    context = data::needed_context(groups, data::default_context(config), config.context);
  data::fit_to_context(groups, context, "`data`", listener);

  std::vector<std::vector<data::Question>> asked(groups.size());
  pool.parallel_for(std::ssize(groups),
                    [&](std::int64_t i) { asked[i] = encoder.questions(*groups[i].record); });
  std::vector<data::Example> examples;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    std::ranges::move(asked[i], std::back_inserter(questions_));
    std::ranges::move(groups[i].examples, std::back_inserter(examples));
  }
  examples_ = std::ssize(groups);
  for (const data::Example& example : examples) targets_ += example.target_count();
  rows_.emplace(std::move(examples), context);
  expected_ = expected_replies(questions_, tokenizer_);
}

Results Exam::run(const LanguageModel& model, const std::optional<LanguageModel>& reference) const {
  Results results = score(model, reference);
  if (questions_.empty()) return results;
  const auto start = std::chrono::steady_clock::now();
  const auto ask = [&](const LanguageModel& own, Marks& marks) {
    marks.replies = answer(own, tokenizer_, questions_, options_.answers, options_.listener);
    marks.exact_match = exact_match(marks.replies, expected_);
  };
  ask(model, results.model);
  if (reference) ask(*reference, results.reference.value());
  results.seconds_generating =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return results;
}

Results Exam::score(const LanguageModel& model,
                    const std::optional<LanguageModel>& reference) const {
  const std::int64_t tokens_at_once = model.device().info().kind == DeviceKind::Cpu ? 1024 : 4096;
  const std::int64_t count =
      std::clamp<std::int64_t>(tokens_at_once / options_.context, 1, rows_->size());
  const double share = 1 / static_cast<double>(targets_);
  const auto add = [&](const Prediction& prediction, std::int32_t target, Marks& marks) {
    marks.loss += static_cast<double>(prediction.loss) * share;
    marks.token_accuracy += prediction.top == target ? 1 : 0;
  };

  const Scorer scorer(model, reference, options_.answers.precision);
  Results results;
  Marks others;
  for (std::int64_t first = 0; first < rows_->size(); first += count) {
    std::vector<std::int64_t> rows(std::min(count, rows_->size() - first));
    std::iota(rows.begin(), rows.end(), first);
    const data::Batch batch = rows_->batch(rows);
    inference::require_known_ids(batch.ids, model);
    if (reference) inference::require_known_ids(batch.ids, *reference);
    for (const TargetScore& score : scorer.score(batch, count)) {
      add(score.own, score.target, results.model);
      add(score.reference, score.target, others);
      results.kl += static_cast<double>(score.kl) * share;
      results.same_top_token += score.own.top == score.reference.top ? 1 : 0;
    }
    options_.listener.progress("Scoring", first + rows.size(), rows_->size());
  }
  for (double* hits :
       {&results.model.token_accuracy, &others.token_accuracy, &results.same_top_token})
    *hits /= static_cast<double>(targets_);
  // Between models that are nearly equal, rounding can take it below zero.
  results.kl = std::max(results.kl, 0.0);
  if (reference) results.reference = others;
  return results;
}

}  // namespace weft::eval
