#pragma once

#include <weft/device.h>
#include <weft/optim.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

namespace train {
class Role;
}  // namespace train

enum class TrainOptimizer : std::uint8_t { AdamW, Muon, Sgd, Adam };

/// What to train, on what, and how. Each setting is the flag of `weft train` with the same name.
/// One that is left out comes from the preset's recipe, from the defaults for fine-tuning `model`,
/// or from the run that is resumed.
struct TrainSettings {
  std::optional<std::string> preset;
  std::optional<std::string> model;  ///< A folder, GGUF file or `owner/name` to start from.
  /// The same, or one made from the data: "char" or "bpe:SIZE".
  std::optional<std::string> tokenizer;
  std::optional<std::int64_t> layers;
  std::optional<std::int64_t> heads;
  std::optional<std::int64_t> width;
  std::optional<std::int64_t> vocabulary;
  std::optional<std::int64_t> context;

  /// Parameters that stay as they are, each a pattern for `nn::Parameters::freeze`.
  std::optional<std::vector<std::string>> freeze;
  std::optional<std::int64_t> lora;  ///< The rank of an adapter to train instead of `model` itself.
  std::optional<double> lora_alpha;
  std::optional<std::vector<std::string>> lora_targets;
  std::optional<std::string> type;  ///< How an adapter's base is held: "f16", "q8_0" and so on.

  /// Text files, JSON Lines, JSON arrays, token files and folders.
  std::optional<std::vector<std::string>> data;
  std::optional<std::vector<std::string>> val_data;
  std::optional<double> val_fraction;  ///< The share of `data` to hold out.
  /// What the data's own roles stand for, each as in "agent=assistant".
  std::optional<std::vector<std::string>> roles;

  std::optional<std::int64_t> steps;
  std::optional<double> epochs;
  std::optional<double> time_limit;        ///< Seconds for this Trainer; 0 for no limit.
  std::optional<std::int64_t> early_stop;  ///< Evaluations in a row with no new best; 0 for never.

  std::optional<std::int64_t> batch;
  std::optional<std::int64_t> micro_batch;  ///< By default the largest that fits in memory.
  std::optional<bool> recompute;
  std::optional<Precision> precision;
  std::optional<TrainOptimizer> optimizer;
  std::optional<double> lr;
  std::optional<double> min_lr;
  std::optional<optim::Schedule::Kind> schedule;
  std::optional<std::int64_t> warmup;
  std::optional<std::vector<double>> betas;
  std::optional<double> weight_decay;
  std::optional<double> clip;
  std::optional<double> dropout;
  std::optional<std::uint64_t> seed;

  /// In steps. With 0, a run evaluates only at its end, saves only by the clock and at its end,
  /// and never samples.
  std::optional<std::int64_t> eval_every;
  std::optional<std::int64_t> save_every;
  std::optional<std::int64_t> sample_every;
};

/// This process's place among those that train together. Each makes a `Trainer` with the same
/// settings and files, steps it to the end, and computes its share of every batch. Only the first
/// writes the run's folder. If one throws, end all: the others would wait for it for ever.
struct Ranks {
  int index = 0;
  int count = 1;
  optim::AllReduce all_reduce{};
};

struct TrainOptions {
  std::string out;  ///< The run's folder.
  TrainSettings settings{};
  bool resume = false;
  bool overwrite = false;
  std::string cache_folder{};  ///< Keeps the tokens of large texts; empty takes the user's cache.
  int threads = 0;             ///< For reading the data; 0 takes one per core.
  /// Gets a sentence for each thing that the user should know, such as a skipped file.
  std::function<void(std::string_view)> notice{};
  /// Gets the name and the done share of slow work before the first step. It may throw to cancel.
  std::function<void(std::string_view, double)> progress{};
  Ranks ranks{};
};

enum class TrainEnd : std::uint8_t { Completed, TimeLimit, EarlyStop, Cancelled };

/// "completed", "time_limit", "early_stop" or "cancelled".
[[nodiscard]] std::string_view to_string(TrainEnd end);

struct Evaluation {
  std::int64_t step = 0;
  double loss = 0;
  std::optional<double> bits_per_byte{};  ///< Known only with a tokenizer.
};

struct TrainSample {
  std::int64_t step = 0;
  std::string text;
};

struct TrainStatus {
  std::int64_t step = 0;         ///< The last that has ended. A GPU may be working on later ones.
  std::int64_t steps = 0;        ///< The run's length.
  std::optional<double> loss;    ///< Of `step`, before its update.
  std::int64_t tokens = 0;       ///< Trained on so far.
  double seconds = 0;            ///< Spent so far, before a resumption too.
  double tokens_per_second = 0;  ///< Of the latest steps, without evaluations and saves.
  double seconds_left = 0;       ///< An estimate.
  std::optional<Evaluation> evaluation;  ///< The latest.
  std::optional<Evaluation> best;        ///< That of the model in the run's folder.
  std::optional<TrainSample> sample;     ///< The latest.
  std::optional<TrainEnd> end;
};

/// A run that trains a language model into a folder, which it locks while it lives.
///
///     Trainer trainer(device, {.out = "run", .settings = {.preset = "char", .data = files}});
///     while (trainer.step()) show(trainer.status());
class Trainer {
 public:
  /// Reads the data and builds the model. It leaves the folder as it was unless all that succeeds.
  Trainer(const Device& device, const TrainOptions& options);
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  /// Takes one step, and evaluates, samples and saves if that is due. Returns false once the run
  /// has ended and is saved. If it throws, the last checkpoint is intact, and the Trainer is spent.
  bool step();
  /// Makes the run save and end after the step under way. Any thread or signal handler may call it.
  void cancel() noexcept;

  /// Ranks other than the first know only `step`, `steps` and `end`.
  [[nodiscard]] const TrainStatus& status() const;

 private:
  std::unique_ptr<train::Role> role_;
};

}  // namespace weft
