#pragma once

#include <weft/language_model.h>

#include <memory>
#include <span>

#include "data/batch.h"
#include "train/preference.h"

namespace weft::train {

/// What a run minimises: the cross entropy of each target, or DPO's loss of each pair.
class Objective {
 public:
  Objective() = default;
  Objective(std::shared_ptr<const ReferenceMargins> references, double beta)
      : references_(std::move(references)), beta_(beta) {}

  /// How many figures follow the loss.
  [[nodiscard]] std::int64_t figures() const { return references_ ? kRewardFigures : 0; }
  /// The number of terms that the mean over a batch has.
  [[nodiscard]] std::int64_t terms(const data::Batch& batch) const {
    return references_ ? batch.rows : batch.target_count();
  }

  /// As `Batch::upload`, with all else that `sums` needs.
  [[nodiscard]] Tensors upload(const data::Batch& batch, std::int64_t first, std::int64_t end,
                               std::int64_t count, const Device& device) const {
    return references_ ? references_->upload(batch, first, end, count)
                       : batch.upload(first, end, count, device);
  }

  /// The sum of the terms: a scalar, or a vector if there are figures.
  [[nodiscard]] Tensor sums(const LanguageModel& model, std::span<const Tensor> uploaded,
                            const LossOptions& options = {}) const {
    const data::DeviceBatch batch(uploaded.first(uploaded.size() - (references_ ? 1 : 0)), options);
    return references_ ? preference_sums(model, batch, uploaded.back(), beta_)
                       : model.loss(batch.ids, batch.targets, batch.options);
  }

 private:
  std::shared_ptr<const ReferenceMargins> references_;
  double beta_ = 0;
};

}  // namespace weft::train
