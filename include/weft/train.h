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

/// The rules of <weft/optim.h>, by name.
enum class TrainOptimizer : std::uint8_t { AdamW, Muon, Sgd, Adam };

/// What to train, on what, and how. Each setting is the flag of `weft train` with the same name.
/// One that is left out comes from the preset's recipe, from the defaults for fine-tuning `model`,
/// or from the run that is resumed. Errors and notices name a setting in backticks.
struct TrainSettings {
  std::optional<std::string> preset{};  ///< One of `ModelConfig::preset_names`.
  std::optional<std::string> model{};   ///< A folder, GGUF file or `owner/name` to start from.
  /// What `Tokenizer::load` takes, or one to make from the data: "char" or "bpe:SIZE".
  std::optional<std::string> tokenizer{};
  // The shape of a fresh model, as in `ModelConfig`, in place of the preset's.
  std::optional<std::int64_t> layers{};
  std::optional<std::int64_t> heads{};
  std::optional<std::int64_t> width{};
  std::optional<std::int64_t> vocabulary{};
  std::optional<std::int64_t> context{};  ///< Tokens per sequence.

  /// Parameters that stay as they are, each a pattern for `nn::Parameters::freeze`.
  std::optional<std::vector<std::string>> freeze{};
  /// The rank of an adapter to train instead of `model` itself.
  std::optional<std::int64_t> lora{};
  std::optional<double> lora_alpha{};  ///< As `nn::LoraConfig::alpha`.
  /// As `nn::LoraConfig::targets`.
  std::optional<std::vector<std::string>> lora_targets{};
  /// Tokens whose rows of the embedding and the head an adapter trains too. By default they are the
  /// special tokens that the examples teach, such as the end of a turn.
  std::optional<std::vector<std::int32_t>> lora_tokens{};
  std::optional<double> lora_dropout{};  ///< As `nn::LoraConfig::dropout`.
  /// Modules that an adapter trains whole, as `nn::LoraConfig::whole`.
  std::optional<std::vector<std::string>> lora_whole{};
  /// Records with `chosen` and `rejected` make a run DPO, and this is its β: by default 0.1.
  std::optional<double> dpo_beta{};
  std::optional<std::string> type{};  ///< How an adapter's base is held: "f16", "q8_0" and so on.

  /// Text, JSON, CSV, Parquet and token files, folders, and data sets on the hub.
  std::optional<std::vector<std::string>> data{};
  /// The same, to validate on.
  std::optional<std::vector<std::string>> val_data{};
  std::optional<double> val_fraction{};  ///< The share of `data` to hold out.
  /// What the data's own roles stand for, each as in "agent=assistant".
  std::optional<std::vector<std::string>> roles{};
  /// Which column or field is which, each as in "prompt=question".
  std::optional<std::vector<std::string>> columns{};
  /// That of the data's files which have no byte order mark, as iconv names it; by default UTF-8.
  std::optional<std::string> encoding{};

  std::optional<std::int64_t> steps{};  ///< The length in updates.
  std::optional<double> epochs{};       ///< The length in passes over the data.
  std::optional<double> time_limit{};   ///< Seconds for this Trainer; 0 for no limit.
  /// Ends the run after so many evaluations in a row with no new best; 0 for never.
  std::optional<std::int64_t> early_stop{};

  std::optional<std::int64_t> batch{};              ///< Sequences or pairs per update.
  std::optional<std::int64_t> micro_batch{};        ///< By default the largest that fits in memory.
  std::optional<bool> recompute{};                  ///< As in `LossOptions`.
  std::optional<Precision> precision{};             ///< By default the device's fastest.
  std::optional<TrainOptimizer> optimizer{};        ///< The rule of an update.
  std::optional<double> lr{};                       ///< The peak learning rate.
  std::optional<double> min_lr{};                   ///< The last one.
  std::optional<optim::Schedule::Kind> schedule{};  ///< The way from one to the other.
  std::optional<std::int64_t> warmup{};             ///< Steps over which the rate first rises.
  /// Adam's two decays. The first is also SGD's momentum.
  std::optional<std::vector<double>> betas{};
  std::optional<double> weight_decay{};  ///< For matrices only.
  std::optional<double> clip{};          ///< The largest gradient norm; 0 for any.
  std::optional<double> dropout{};       ///< The dropout rate.
  std::optional<std::uint64_t> seed{};   ///< Decides the weights, the order and dropout.

  /// Steps between evaluations. With 0, a run evaluates only at its end.
  std::optional<std::int64_t> eval_every{};
  /// Steps between checkpoints. With 0, a run saves only by the clock and at its end.
  std::optional<std::int64_t> save_every{};
  /// Steps between samples; 0 for none.
  std::optional<std::int64_t> sample_every{};
};

/// This process's place among those that train together. Each makes a `Trainer` with the same
/// settings and files, steps it to the end, and computes its share of every batch. Only the first
/// writes the run's folder. If one throws, end all: the others would wait for it for ever.
struct Ranks {
  int index = 0;                  ///< This process's, from 0.
  int count = 1;                  ///< All processes.
  optim::AllReduce all_reduce{};  ///< Needed if there are several.
};

/// The settings of a `Trainer`.
struct TrainOptions {
  std::string out{};         ///< The run's folder.
  TrainSettings settings{};  ///< A resumed run needs none.
  /// Continues the run in `out`. If there is none and the settings have data, it starts one.
  bool resume = false;
  /// Replaces a run or a model in `out`, once the new run has a model.
  bool overwrite = false;
  std::string cache_folder{};  ///< Keeps the tokens of large texts; empty takes the user's cache.
  int threads = 0;             ///< For reading the data; 0 takes one per core.
  /// Gets a sentence for each thing that the user should know, such as a skipped file.
  std::function<void(std::string_view)> notice{};
  /// Gets the name and the done share of slow work outside the steps. It may throw to cancel.
  std::function<void(std::string_view, double)> progress{};
  Ranks ranks{};  ///< By default this process trains alone.
};

/// Why a run has ended.
enum class TrainEnd : std::uint8_t { Completed, TimeLimit, EarlyStop, Cancelled };

/// "completed", "time_limit", "early_stop" or "cancelled".
[[nodiscard]] WEFT_API std::string_view to_string(TrainEnd end);

/// How far DPO has moved a model towards the chosen replies. A reply's reward is β times the
/// logarithm of how much likelier the model finds it than it did before training.
struct Rewards {
  double margin = 0;    ///< The mean of the chosen reply's reward less the rejected one's.
  double accuracy = 0;  ///< The share of pairs in which that is positive.
};

/// How well the model predicted the validation data.
struct Evaluation {
  std::int64_t step = 0;                  ///< The updates before it.
  double loss = 0;                        ///< The mean of -ln p per token, or DPO's per pair.
  std::optional<double> bits_per_byte{};  ///< Known only with a tokenizer.
  std::optional<Rewards> rewards{};       ///< For DPO.
};

/// Text that the model wrote during its run.
struct TrainSample {
  std::int64_t step = 0;  ///< The updates before it.
  std::string text;       ///< As the model drew it.
};

/// Where a run stands.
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
  std::optional<TrainEnd> end;           ///< Set once it has ended.
  std::optional<Evaluation> base;  ///< Of the model that is fine-tuned, before the first step.
  std::int64_t skipped_steps = 0;  ///< Those that changed nothing, since f16 overflowed in them.
  std::optional<Rewards> rewards;  ///< Of `step`, for DPO.
  /// Once a fine-tune has ended, if its replies are short: the share of up to 100 held-out prompts
  /// to which the best model gives the expected reply, and the same for its base.
  std::optional<double> exact_match;
  std::optional<double> base_exact_match;
};

/// A run that trains a language model into a folder, which it locks while it lives.
///
///     Trainer trainer(device, {.out = "run", .settings = {.preset = "char", .data = files}});
///     while (trainer.step()) show(trainer.status());
class WEFT_API Trainer {
 public:
  /// Reads the data and builds the model. It leaves the folder as it was unless all that succeeds.
  Trainer(const Device& device, const TrainOptions& options);
  /// A Trainer that was moved from throws if it is used.
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  /// Saves nothing: to keep the latest steps, `cancel` and `step` until the end.
  ~Trainer();

  /// Takes one step, and evaluates, samples and saves if that is due. Returns false once the run
  /// has ended and is saved. If it throws, the last checkpoint is intact, and the Trainer is spent.
  /// A run that ends no better than it began has no model, and throws a `Numeric` error.
  bool step();
  /// Makes the run save and end after the step under way. Any thread or signal handler may call it.
  void cancel() noexcept;

  /// Where the run stands. Ranks other than the first know only `step`, `steps` and `end`.
  [[nodiscard]] const TrainStatus& status() const;

 private:
  /// Throws if this was moved from.
  [[nodiscard]] train::Role& role() const;

  std::unique_ptr<train::Role> role_;
};

}  // namespace weft
