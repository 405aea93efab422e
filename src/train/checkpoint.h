#pragma once

#include <weft/language_model.h>
#include <weft/optim.h>
#include <weft/train.h>

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>

#include "formats/json.h"
#include "formats/safetensors.h"

namespace weft::train {

/// Each is empty if the run has no such input.
struct Hashes {
  std::string data;
  std::string val_data;
  std::string tokenizer;
  std::string model;
};

/// What a run is. `run.json` shows it.
struct RunRecord {
  TrainSettings settings;
  ModelConfig config;
  Hashes hashes;
  std::string device_id;
  std::string device_name;
  std::time_t began = 0;  ///< A chat template that writes the date must write the same on resuming.

  [[nodiscard]] Json to_json() const;
};

/// How far a run has come.
struct Progress {
  std::int64_t step = 0;
  double seconds = 0;
  std::optional<double> loss;
  std::optional<Evaluation> evaluation;
  std::optional<Evaluation> best;
  std::int64_t evaluations_since_best = 0;
  std::string tuning;  ///< See `Device::tuning`.
};

/// One safetensors file: the parameters that train and the optimiser's state, with the record and
/// the progress in its header. Being one file, it is replaced all at once.
class Checkpoint {
 public:
  static constexpr int kVersion = 1;

  /// Before the first step it holds no tensors: the record says how to make them again.
  static void write(const Path& path, const RunRecord& record, const Progress& progress,
                    const LanguageModel& model, const optim::State& state);

  explicit Checkpoint(const Path& path);

  [[nodiscard]] const RunRecord& record() const { return record_; }
  [[nodiscard]] const Progress& progress() const { return progress_; }

  /// These two need a checkpoint from after the first step.
  void restore(const LanguageModel& model) const;
  void restore(const optim::State& state) const;

 private:
  void restore(const std::string& name, const Variable& variable) const;

  Safetensors file_;
  RunRecord record_;
  Progress progress_;
};

}  // namespace weft::train
