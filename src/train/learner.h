#pragma once

#include <weft/generate.h>
#include <weft/transforms.h>

#include <optional>

#include "train/plan.h"
#include "train/stepper.h"

namespace weft::train {

/// All that a run keeps on the device: the model, and the programs that train, evaluate and sample.
class Learner {
 public:
  /// The state before the first step, which is all that a dry run needs.
  Learner(const Plan& plan, const Fit& fit, const Device& device,
          const ProcessGroup& group = ProcessGroup());
  /// Must come before any step or evaluation, in every process: computes what DPO needs of the
  /// untrained model, and then takes the state of the plan's checkpoint, if there is one.
  void prepare(const Plan& plan, const data::Listener& listener);

  [[nodiscard]] const LanguageModel& model() const { return model_; }
  [[nodiscard]] const Stepper& stepper() const { return stepper_; }
  /// All that a checkpoint holds. Frozen parameters are among it if no base can give them again.
  [[nodiscard]] StateLayout layout() const;

  [[nodiscard]] bool can_evaluate() const { return validation_.rows > 0; }
  /// Every rank of the group must call it.
  [[nodiscard]] Evaluation evaluate(std::int64_t step) const;

  [[nodiscard]] bool can_sample() const { return tokenizer_ && !prompt_.empty() && context_ > 1; }
  /// The start of the validation data, or else of the training data, as the model continues it.
  [[nodiscard]] TrainSample sample(std::int64_t step);

 private:
  [[nodiscard]] StateLayout trained_state() const;

  ProcessGroup group_;
  LanguageModel
      start_;  ///< `model_` without any adapter that the run has added. They share weights.
  LanguageModel model_;
  std::shared_ptr<ReferenceMargins> references_;  ///< For DPO.
  Stepper stepper_;
  std::optional<Tokenizer> tokenizer_;
  bool has_base_;
  std::int64_t context_;
  std::uint64_t seed_;
  data::Batch validation_;
  Compiled summed_loss_;
  std::vector<std::int32_t> prompt_;
  std::optional<Generator> generator_;
};

/// The fit that the settings ask for.
[[nodiscard]] Fit fit_of(const RunSettings& settings);

/// Throws unless all ranks have the same plan, but for what may differ between devices.
void require_agreement(const ProcessGroup& group, const Plan& plan);

}  // namespace weft::train
