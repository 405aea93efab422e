#pragma once

#include <weft/train.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "base/file.h"
#include "formats/json.h"

namespace weft::train {

struct Progress;

struct StepRecord {
  std::int64_t step = 0;
  float loss = 0;
  double rate = 0;
  float gradient_norm = 0;  ///< Not finite if an overflow skipped the update.
  std::int64_t tokens = 0;
  double seconds = 0;
  std::optional<float> loss_scale{};  ///< In mixed precision.
  bool skipped = false;
  std::optional<Rewards> rewards{};
};

/// The steps, evaluations and samples of a run, in memory and in `metrics.jsonl` and
/// `samples.jsonl`.
class History {
 public:
  /// Reads the files in `folder` as far as a checkpoint of `last_step` knows them, and cuts off
  /// what follows. That may be an evaluation of the same step.
  History(const Path& folder, std::int64_t last_step, std::int64_t last_evaluated);

  void add(const StepRecord& record);
  void add(const Evaluation& evaluation);
  void add(const TrainSample& sample);
  /// Puts the files on the disk, so that they reach as far as the next checkpoint.
  void sync();
  /// Lets go of the files until they are next written, since Windows may not remove an open one.
  void close();
  /// Gives `progress` what a checkpoint may lack: the first losses and the skipped steps.
  void complete(Progress& progress) const;

  [[nodiscard]] const std::vector<StepRecord>& steps() const { return steps_; }
  [[nodiscard]] const std::vector<Evaluation>& evaluations() const { return evaluations_; }
  [[nodiscard]] const std::vector<TrainSample>& samples() const { return samples_; }

 private:
  Appender& metrics_file();
  Appender& samples_file();

  Path folder_;
  std::optional<Appender> metrics_file_;
  std::optional<Appender> samples_file_;
  std::vector<StepRecord> steps_;
  std::vector<Evaluation> evaluations_;
  std::vector<TrainSample> samples_;
};

[[nodiscard]] Json to_json(const Evaluation& evaluation);
[[nodiscard]] Evaluation evaluation_from_json(const Json& json);

}  // namespace weft::train
