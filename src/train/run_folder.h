#pragma once

#include <weft/train.h>

#include <optional>
#include <vector>

#include "train/checkpoint.h"

namespace weft::train {

struct Plan;

/// A run's folder: who may write it, and the order of writes that keeps it whole at every moment.
class RunFolder {
 public:
  /// Refuses a folder that the options may not use, and locks it if a run has been there. It
  /// changes nothing.
  explicit RunFolder(const TrainOptions& options);

  [[nodiscard]] const Path& path() const { return path_; }

  /// Makes the folder that of a new run, with its first checkpoint. It never replaces an input.
  void begin(const Plan& plan);
  /// Takes the folder back to the plan's checkpoint, of which `model` has the state.
  void resume(const Plan& plan, const LanguageModel& model) const;

  /// Writes `run.json` and the checkpoint. The folder's model must be that of `progress.best`.
  void save(const RunRecord& record, const Progress& progress, const StateLayout& layout) const;

 private:
  void lock();
  void refuse_if_used() const;
  void describe(const Plan& plan) const;
  void write_record(const RunRecord& record) const;
  [[nodiscard]] Path kept_model(const Evaluation& best) const;
  void keep_only(const std::optional<Evaluation>& best) const;

  Path path_;
  bool overwrite_;
  std::optional<FileLock> lock_;
};

/// The checkpoint of the run in `folder`.
[[nodiscard]] Checkpoint open_checkpoint(const Path& folder);

/// Refuses a `folder` in which a run would replace one of `inputs`.
void protect_inputs(const Path& folder, const std::vector<Path>& inputs);

}  // namespace weft::train
