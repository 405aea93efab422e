#include "train/preference.h"

#include <weft/losses.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>

#include "base/arithmetic.h"
#include "data/pair_packing.h"
#include "train/trained_model.h"

namespace weft::train {
namespace {

constexpr std::int64_t kTokensAtOnce = 8192;
/// With these left unread, a GPU never waits for the host.
constexpr std::size_t kPassesInFlight = 2;

/// The m of each of `count` pairs.
Tensor margins_of(const LanguageModel& model, const data::DeviceBatch& batch, std::int64_t count) {
  const Tensor losses = flatten(model.token_losses(batch.ids, batch.targets, batch.options));
  Tensor owners = reshape(batch.options.sequence_ids, {-1, 1});
  if (batch.options.counted.defined())
    owners = take_rows(owners, maximum(batch.options.counted, 0));
  const Tensor sequences = reshape(arange(2 * count, DType::I32, model.device()), {-1, 1});
  const Tensor totals = sum(where(equal(flatten(owners), sequences), losses, 0), {1});
  const Tensors sides = split(reshape(totals, {count, 2}), 1, {1, 1});
  return flatten(sides[1] - sides[0]);
}

}  // namespace

Tensor preference_sums(const LanguageModel& model, const data::DeviceBatch& batch,
                       const Tensor& references, double beta) {
  const Tensor rewards =
      (margins_of(model, batch, references.size(1)) - flatten(slice(references, 0, 0, 1))) * beta;
  const Tensor losses = binary_cross_entropy_with_logits(
      rewards, full(rewards.shape(), 1, rewards.dtype(), rewards.device()), LossReduction::None);
  return sum(
      stack({losses, rewards, cast(rewards > 0, rewards.dtype())}) * slice(references, 0, 1, 2),
      {1});
}

ReferenceMargins::ReferenceMargins(const data::Dataset& data, const LanguageModel& model)
    : device_(model.device()),
      longest_row_(model.config().context),
      margins_(data.rows_per_epoch + data.validation.rows,
               std::numeric_limits<float>::quiet_NaN()) {
  saved_ = Variable(tensor(margins_, {std::ssize(margins_)}, device_));
}

SavedVariable ReferenceMargins::saved() const {
  return {saved_, {{"dpo.reference_margins", {std::ssize(margins_)}}}};
}

void ReferenceMargins::complete(const LanguageModel& model, const data::Dataset& data,
                                const RunSettings& settings, const ProcessGroup& group,
                                const data::Listener& listener) {
  const std::int64_t rows =
      std::clamp<std::int64_t>(kTokensAtOnce / (2 * settings.context), 1, settings.batch);
  const Compiled compute = compile([&](const Tensors& uploaded) {
    const PrecisionScope scope(settings.precision);
    const ops::LeewayScope allowed(training_leeway(settings.precision));
    return Tensors{margins_of(model, data::DeviceBatch(uploaded), rows)};
  });
  margins_ = saved_.value().to_vector<float>();
  std::vector<float> found(margins_.size());  // By this process, and 0 elsewhere.
  std::vector<bool> is_new(margins_.size());
  std::int64_t turn = 0;
  std::deque<std::pair<Tensor, std::vector<std::int64_t>>> pending;
  const auto collect = [&](std::size_t unread) {
    for (; pending.size() > unread; pending.pop_front()) {
      const auto& [result, owners] = pending.front();
      const std::vector<float> values = result.to_vector<float>();
      for (std::size_t i = 0; i < owners.size(); ++i) {
        if (owners[i] >= 0) found[owners[i]] = values[i];
      }
    }
  };
  const auto add = [&](const data::Batch& batch) {
    for (std::int64_t first = 0; first < batch.rows; first += rows) {
      const auto pairs = std::span(batch.pairs).subspan(first, std::min(rows, batch.rows - first));
      const auto is_wanted = [&](std::int64_t pair) {
        return std::isnan(margins_[pair]) && !is_new[pair];
      };
      if (std::ranges::none_of(pairs, is_wanted)) continue;
      // For each row, the pair whose margin it gives, or -1 if that is known already.
      std::vector<std::int64_t> owners;
      for (const std::int64_t pair : pairs) {
        owners.push_back(is_wanted(pair) ? pair : -1);
        is_new[pair] = std::isnan(margins_[pair]);
      }
      if (!group.has_turn(turn++)) continue;
      pending.emplace_back(compute(upload_packed(batch, first, batch.rows, rows))[0],
                           std::move(owners));
      collect(kPassesInFlight);
    }
  };
  // The first epoch has every pair, and a short run needs only those of its own steps.
  const std::int64_t steps =
      std::min(settings.steps, ceil_div(data.rows_per_epoch, settings.batch));
  for (std::int64_t step = 1; step <= steps; ++step) {
    add(data.batch(step, settings.batch));
    listener.progress("Scoring the replies before training", step, steps);
  }
  add(data.validation);
  collect(0);

  group.sum_each(found);
  for (std::size_t pair = 0; pair < found.size(); ++pair) {
    if (is_new[pair]) margins_[pair] = found[pair];
  }
  saved_.assign(tensor(margins_, {std::ssize(margins_)}, device_));
}

Tensors ReferenceMargins::upload_packed(const data::Batch& batch, std::int64_t first,
                                        std::int64_t end, std::int64_t count) const {
  const data::Batch packed = data::pack_pairs(batch, first, end, count, longest_row_);
  return packed.upload(0, packed.rows, packed.rows, device_);
}

Tensors ReferenceMargins::upload(const data::Batch& batch, std::int64_t first, std::int64_t end,
                                 std::int64_t count) const {
  std::vector<float> values(2 * count);
  for (std::int64_t i = 0; i < std::min(count, end - first); ++i) {
    values[i] = margins_[batch.pairs[first + i]];
    values[count + i] = 1;
  }
  Tensors uploaded = upload_packed(batch, first, end, count);
  uploaded.push_back(tensor(values, {2, count}, device_));
  return uploaded;
}

}  // namespace weft::train
