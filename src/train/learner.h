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
  /// The state of the plan's checkpoint, or that before the first step.
  Learner(const Plan& plan, const Fit& fit, const Device& device, const Team& team = Team());

  [[nodiscard]] const LanguageModel& model() const { return model_; }
  [[nodiscard]] const Stepper& stepper() const { return stepper_; }
  /// All that a checkpoint holds. Frozen parameters are among it if no base can give them again.
  [[nodiscard]] StateLayout layout() const;

  [[nodiscard]] bool can_evaluate() const { return validation_.rows > 0; }
  /// Every rank of the team must call it.
  [[nodiscard]] Evaluation evaluate(std::int64_t step) const;

  [[nodiscard]] bool can_sample() const { return tokenizer_ && !prompt_.empty() && context_ > 1; }
  /// The start of the validation data, or else of the training data, as the model continues it.
  [[nodiscard]] TrainSample sample(std::int64_t step);

 private:
  Team team_;
  LanguageModel model_;
  Stepper stepper_;
  std::optional<Tokenizer> tokenizer_;
  bool has_base_;
  std::int64_t context_;
  std::uint64_t seed_;
  Batch validation_;
  Compiled summed_loss_;
  std::vector<std::int32_t> prompt_;
  std::optional<Generator> generator_;
};

/// The fit that the settings ask for.
[[nodiscard]] Fit fit_of(const TrainSettings& settings);

/// Throws unless all ranks have the same plan, but for what may differ between devices.
void require_agreement(const Team& team, const Plan& plan);

}  // namespace weft::train
