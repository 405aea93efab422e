#pragma once

#include <weft/train.h>

#include <optional>
#include <vector>

#include "train/checkpoint.h"

namespace weft::train {

struct Plan;

/// A run's folder: who may write it, and the order of writes that keeps it whole at every moment.
///
/// A run that overwrites another works in a hidden subfolder, and leaves the old files alone until
/// it has a model and a checkpoint of its own.
class RunFolder {
 public:
  /// Refuses a folder that the options may not use, and locks it if a run has been there. It
  /// changes nothing.
  explicit RunFolder(const TrainOptions& options);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  /// Removes the subfolder of a run that has ended without a checkpoint in it.
  ~RunFolder();

  /// The folder that the user named.
  [[nodiscard]] const Path& out() const { return out_; }
  /// Where the run's files are.
  [[nodiscard]] const Path& path() const { return path_; }
  /// Whether `out` still holds what this run is to replace.
  [[nodiscard]] bool is_waiting() const { return path_ != out_; }
  /// Whether resuming would continue this run.
  [[nodiscard]] bool has_checkpoint() const;

  /// Makes the folder that of a new run. It never replaces an input.
  void begin(const Plan& plan);
  /// Takes the folder back to the plan's checkpoint, of which `model` has the state. If there is
  /// no best model, the caller saves or sets aside `model`.
  void resume(const Plan& plan, const LanguageModel& model) const;

  /// Puts a model that is no result into the checkpoint's folder, from where it can be loaded.
  void set_aside(const LanguageModel& model) const;
  void remove_model() const;
  /// Writes `run.json` and the checkpoint. The folder's model must be that of `progress.best`.
  void save(const RunRecord& record, const Progress& progress, const StateLayout& layout) const;
  /// Tidies up once the run has saved a model and its checkpoint. A run that was waiting moves into
  /// `out`, which changes `path`.
  void commit();

 private:
  void lock();
  void refuse_if_used() const;
  void replace_old_run() const;
  void describe(const Plan& plan) const;
  void write_record(const RunRecord& record) const;
  [[nodiscard]] Path kept_model(const Evaluation& best) const;
  void keep_only(const std::optional<Evaluation>& best) const;

  Path out_;
  Path path_;
  bool overwrite_;
  bool resume_;
  std::optional<FileLock> lock_;
};

/// Whether the options continue a run. With `resume` and data but no run, they start one, so that
/// a scheduler can repeat one command.
[[nodiscard]] bool continues_run(const TrainOptions& options);

/// Where the latest run in `out` has its files: in `out`, unless it is waiting to replace another.
[[nodiscard]] Path latest_run(const Path& out);
/// The checkpoint of that run.
[[nodiscard]] Checkpoint open_checkpoint(const Path& out);

[[nodiscard]] bool holds_weights(const Path& folder);
/// Whether `folder` has the files of a run, or is the folder of its checkpoint.
[[nodiscard]] bool belongs_to_run(const Path& folder);

/// Refuses a `folder` in which a run would replace one of `inputs`.
void protect_inputs(const Path& folder, const std::vector<Path>& inputs);

}  // namespace weft::train
