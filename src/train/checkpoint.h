#pragma once

#include <weft/language_model.h>
#include <weft/train.h>

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>

#include "formats/json.h"
#include "formats/safetensors.h"
#include "train/run_settings.h"
#include "train/state_layout.h"

namespace weft::train {

/// Each is empty if the run has no such input. How they are computed is part of the format.
struct Hashes {
  std::string data;
  std::string val_data;
  std::string tokenizer;
  std::string model;
  /// Of the token counts and the first sequence, which show whether the same data was prepared
  /// alike.
  std::string batches;
};

/// What a run is. `run.json` shows it.
struct RunRecord {
  RunSettings settings;
  ModelConfig config;
  Hashes hashes;
  std::string folder;  ///< Where the run lay, by which it finds inputs that have moved with it.
  std::string device_id;
  std::string device_name;
  int ranks = 1;
  std::time_t began = 0;  ///< A chat template that writes the date must write the same on resuming.
  bool takes_all_text = false;  ///< As `data::Reading::takes_all`.

  [[nodiscard]] Json to_json() const;
};

/// How far a run has come.
struct Progress {
  std::int64_t step = 0;
  double seconds = 0;
  std::optional<double> loss;
  std::optional<double> first_loss;  ///< That of step 1, which `History` supplies on resuming.
  std::int64_t tokens = 0;
  std::int64_t skipped_steps = 0;
  std::optional<Evaluation> base;  ///< Of the model that is fine-tuned, before the first step.
  std::optional<Evaluation> evaluation;
  std::optional<Evaluation> best;
  std::int64_t evaluations_since_best = 0;
  std::string tuning;  ///< See `Device::tuning`.
};

/// The record with the versions of the format and of Weft: `run.json`, and with the progress a
/// checkpoint's header.
[[nodiscard]] Json run_json(const RunRecord& record);

/// One safetensors file: the parameters that train and the optimiser's state, with the record and
/// the progress in its header. Being one file, it is replaced all at once.
class Checkpoint {
 public:
  static constexpr int kVersion = 1;

  /// Before the first step it holds no tensors: the record says how to make them again.
  static void write(const Path& path, const RunRecord& record, const Progress& progress,
                    const StateLayout& layout);

  explicit Checkpoint(const Path& path);

  [[nodiscard]] const RunRecord& record() const { return record_; }
  [[nodiscard]] const Progress& progress() const { return progress_; }

  /// Needs a checkpoint from after the first step. A loss scale that it lacks stays as it is, since
  /// a run may resume in another precision.
  void restore(const StateLayout& layout) const;

 private:
  void read_header(const Json& header);

  Safetensors file_;
  RunRecord record_;
  Progress progress_;
};

}  // namespace weft::train
