#pragma once

// "Direct Preference Optimization" (Rafailov et al., 2023). For a pair of replies to one prompt,
// let m = ln p(chosen) - ln p(rejected). The loss is -ln sigmoid(β (m - m₀)), where m₀ is the
// margin of the model before training. That one number is all that is needed of the reference
// model, so it is computed before the first step, and no second model is ever held.

#include <weft/language_model.h>
#include <weft/transforms.h>

#include <span>
#include <vector>

#include "data/batch.h"
#include "data/dataset.h"
#include "train/process_group.h"
#include "train/run_settings.h"
#include "train/state_layout.h"

namespace weft::train {

/// The figures that follow DPO's loss: the reward margin, and whether it is positive.
inline constexpr std::int64_t kRewardFigures = 2;

/// The sums of the loss and of those figures over the pairs of a batch, as [3]. `references` is
/// from `ReferenceMargins::upload`.
[[nodiscard]] Tensor preference_sums(const LanguageModel& model, const data::DeviceBatch& batch,
                                     const Tensor& references, double beta);

/// The m₀ of each pair of a run that is needed.
class ReferenceMargins {
 public:
  /// All are unknown at first.
  ReferenceMargins(const data::Dataset& data, const LanguageModel& model);

  /// How a checkpoint holds them.
  [[nodiscard]] SavedVariable saved() const;

  /// Computes those that the run's steps and evaluations need and that are still unknown. `model`
  /// must be untrained. Every process must call it, and does its share.
  void complete(const LanguageModel& model, const data::Dataset& data, const RunSettings& settings,
                const ProcessGroup& group, const data::Listener& listener);

  /// As `Batch::upload`, with the pairs packed. A last tensor [2, count] has their margins, and 0
  /// for padding or else 1.
  [[nodiscard]] Tensors upload(const data::Batch& batch, std::int64_t first, std::int64_t end,
                               std::int64_t count) const;

 private:
  [[nodiscard]] Tensors upload_packed(const data::Batch& batch, std::int64_t first,
                                      std::int64_t end, std::int64_t count) const;

  Device device_;
  std::int64_t longest_row_;
  Variable saved_;              ///< NaN for each that is unknown.
  std::vector<float> margins_;  ///< The same on the host.
};

}  // namespace weft::train
