#include "train/verdict.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "report/numbers.h"

namespace weft::train {
namespace {

/// The loss of giving every token, or both replies of a pair, the same probability.
double guessing_loss(const RunRecord& record) {
  return std::log(record.settings.dpo_beta ? 2 : static_cast<double>(record.config.vocabulary));
}

/// Without validation there are only the losses of single batches, which vary much by chance.
bool is_ruined(const RunRecord& record, const Progress& progress) {
  return progress.first_loss &&
         progress.loss > 2 * std::max(*progress.first_loss, guessing_loss(record));
}

}  // namespace

bool improves(const RunRecord& record, const Progress& progress, const Evaluation& evaluation) {
  if (progress.base) return evaluation.loss < progress.base->loss;
  // A base whose own loss was not finite is beaten by any other.
  if (record.settings.model) return true;
  // Random weights lose a little more than guessing does, and a few steps may go either way by
  // chance. So a fresh model has failed only at twice the perplexity of guessing.
  return evaluation.loss < guessing_loss(record) + std::log(2.0);
}

bool has_result(const RunRecord& record, const Progress& progress) {
  if (progress.skipped_steps == progress.step) return false;
  if (progress.best) return improves(record, progress, *progress.best);
  return !progress.evaluation && !is_ruined(record, progress);
}

Verdict why_no_result(const RunRecord& record, const Progress& progress) {
  if (progress.skipped_steps == progress.step) {
    return {"Every step overflowed and was skipped",
            "go on with `resume` and more `steps`, or "
            "train again with `precision` f32"};
  }
  const std::string remedy = "train again with a lower `lr`, fewer steps or more data";
  if (!progress.evaluation && !progress.best) {
    return {concat("Training made the model worse (loss ",
                   report::rounded_text(progress.first_loss.value(), 5), " at the first step, and ",
                   report::rounded_text(progress.loss.value(), 5), " at the last)"),
            remedy};
  }
  const Evaluation& last = progress.evaluation ? *progress.evaluation : *progress.best;
  const std::string untrained =
      progress.base ? concat(report::rounded_text(progress.base->loss, 5), " before")
                    : concat(report::rounded_text(guessing_loss(record), 5), " by guessing");
  return {concat("Training did not improve the model (validation loss ", untrained, ", and ",
                 report::rounded_text(last.loss, 5), " after)"),
          remedy};
}

}  // namespace weft::train
