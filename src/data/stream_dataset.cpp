#include <algorithm>
#include <utility>

#include "data/dataset.h"
#include "data/windows.h"

namespace weft::data {
namespace {

constexpr double kMostHeldOutTokens = 1 << 22;

/// Takes the end off `training`.
TokenStream hold_out(TokenStream& training, Batching& settings, const Listener& listener) {
  const TokenStream all = training;
  const auto size = static_cast<double>(all.size());
  const double share =
      settings.val_fraction.value_or(std::min(kValidationShare, kMostHeldOutTokens / size));
  const auto kept = static_cast<std::int64_t>(size * (1 - share));
  const bool suffices = kept > *settings.context && all.size() - kept >= 2;
  if (share > 0 && !suffices) {
    require(!settings.val_fraction, "`val_fraction` ", share, " leaves ", kept,
            " tokens for training and ", all.size() - kept, " for validation, which need ",
            *settings.context + 1, " and 2; give more data or another fraction.");
    listener.notice("The data is too short to hold a part out, so there is no validation");
  }
  settings.val_fraction = suffices ? share : 0;
  if (!suffices) return {};
  training = all.slice(0, kept);
  return all.slice(kept, all.size());
}

DataCounts counts_of(const TokenStream& tokens) {
  return {.tokens = tokens.size(), .targets = std::max<std::int64_t>(tokens.size() - 1, 0)};
}

}  // namespace

Dataset stream_dataset(TokenStream training, std::optional<TokenStream> validation,
                       Batching& settings, const Listener& listener) {
  const std::int64_t context = *settings.context;
  require(training.size() > context, "The data has ", training.size(), " tokens, and a context of ",
          context, " needs at least ", context + 1, "; give more data or a smaller `context`.");
  if (validation) {
    require(validation->size() >= 2, "`val_data` has ", validation->size(),
            " tokens, and a prediction needs 2; give more.");
  } else {
    validation = hold_out(training, settings, listener);
  }

  const TrainingWindows windows(training, context, settings.seed);
  Example first{training.read(windows.start(0), context + 1), std::vector<bool>(context + 1, true)};
  first.is_target[0] = false;
  const TokenStream& sampled = validation->size() > 0 ? *validation : training;
  return {.batch = [windows](std::int64_t step,
                             std::int64_t rows) { return windows.batch(step, rows); },
          .rows_per_epoch = windows.per_epoch(),
          .validation = validation_windows(*validation, context),
          .training_counts = counts_of(training),
          .validation_counts = counts_of(*validation),
          .shown = std::move(first),
          .prompt = sampled.read(0, std::min({kPromptTokens, context / 2, sampled.size()}))};
}

}  // namespace weft::data
