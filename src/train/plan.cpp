#include "train/plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "base/user_cache.h"
#include "formats/hub.h"
#include "models/model_file.h"
#include "train/corpus.h"
#include "train/run_folder.h"
#include "train/run_layout.h"
#include "train/settings.h"
#include "train/stepper.h"

namespace weft::train {
namespace {

/// The files that decide a model's weights.
std::vector<Path> files_of_model(const Path& model) {
  if (is_gguf(model)) return gguf_parts(model);
  std::vector<Path> files = list_folder(model);
  std::erase_if(files, [](const Path& path) {
    return path.extension() != ".safetensors" && path.filename() != "config.json";
  });
  return files;
}

constexpr const char* kGpt2 = "openai-community/gpt2";
constexpr double kValidationShare = 0.1;
constexpr double kMostHeldOutTokens = 1 << 22;

class Planner {
 public:
  Planner(const TrainOptions& options, const Device& device)
      : options_(options),
        device_(device),
        listener_{options.notice, options.progress},
        pool_(options.threads) {
    plan_.record.device_id = device.info().id;
    plan_.record.device_name = device.info().name;
  }

  Plan begin() && {
    settings_ = with_recipe(with_absolute_paths(options_.settings));
    if (settings_.model) open_base();
    open_corpora();
    choose_tokenizer();
    settings_.model ? adopt_shape() : choose_shape();
    settings_.precision = settings_.precision.value_or(device_.fastest_precision());
    read_tokens();
    return std::move(plan_);
  }

  Plan resume() && {
    const Checkpoint& checkpoint = plan_.checkpoint.emplace(open_checkpoint(options_.out));
    const RunRecord& saved = checkpoint.record();
    const std::int64_t step = checkpoint.progress().step;
    settings_ = with_changes(saved.settings, with_absolute_paths(options_.settings));
    if (!plan_.stays_on_device()) {
      settings_.micro_batch = options_.settings.micro_batch;
      settings_.recompute = options_.settings.recompute;
    }
    config_ = saved.config;
    hashes_.model = saved.hashes.model;
    if (settings_.model && step == 0) open_base();
    open_corpora();
    if (!saved.hashes.tokenizer.empty()) {
      set_tokenizer(Tokenizer::load((Path(options_.out) / kCheckpointFolder).string()));
    }
    refuse_changed_inputs(saved.hashes);
    read_tokens();
    require(*settings_.steps >= step, "The run is at step ", step, " already, beyond a length of ",
            *settings_.steps, "; ask for more steps.");
    return std::move(plan_);
  }

 private:
  [[nodiscard]] Path fetch(const std::string& source, ModelFiles files) const {
    const auto show = [&](const DownloadProgress& download) {
      listener_.progress(concat("Downloading ", download.file), download.done, download.total);
    };
    return resolve_model(source, {files, show});
  }

  void open_base() {
    plan_.base = fetch(*settings_.model, ModelFiles::All);
    config_ = models::ModelFile::open(plan_.base).config();
    hashes_.model = hash_files(files_of_model(plan_.base), pool_, listener_);
    plan_.inputs.push_back(plan_.base);
  }

  void open_corpora() {
    const std::vector<std::string> val_paths =
        settings_.val_data.value_or(std::vector<std::string>());
    std::vector<Path> excluded{options_.out};
    validation_ = Corpus::open(val_paths, excluded, pool_, listener_);
    excluded.insert(excluded.end(), val_paths.begin(), val_paths.end());
    training_ = Corpus::open(*settings_.data, excluded, pool_, listener_);
    require(validation_.files.empty() || validation_.is_text() == training_.is_text(),
            "--data and --val-data mix token files with text; give both of one kind.");
    hashes_.data = training_.hash;
    hashes_.val_data = validation_.hash;
    for (const Corpus* corpus : {&training_, &validation_}) {
      for (const DataFile& file : corpus->files) plan_.inputs.push_back(file.path);
    }
  }

  void set_tokenizer(const Tokenizer& tokenizer) {
    plan_.tokenizer = tokenizer;
    hashes_.tokenizer = tokenizer.fingerprint();
  }

  void choose_tokenizer() {
    std::optional<std::string>& name = settings_.tokenizer;
    if (!name && settings_.model) {
      if (Tokenizer::is_in(plan_.base.string())) name = settings_.model;
      require(name || !training_.is_text(), *settings_.model,
              " has no tokenizer; name one with --tokenizer, or train on token files.");
    } else if (!name && training_.is_text()) {
      name = settings_.preset->starts_with("char") ? kCharacters : kGpt2;
    }
    if (name == kCharacters) {
      require(training_.is_text(), "--tokenizer char needs text, and --data names token files.");
      set_tokenizer(character_tokenizer({training_, validation_}, listener_));
    } else if (name) {
      set_tokenizer(Tokenizer::load(fetch(*name, ModelFiles::Tokenizer).string()));
    }
  }

  /// The MLP's width and the groups of heads follow, as nearly in proportion as they can.
  void resize(std::int64_t heads, std::int64_t width) {
    if (config_.kv_heads > 0 && heads != config_.heads) {
      config_.kv_heads = heads / std::gcd(heads, config_.heads / config_.kv_heads);
    }
    if (config_.hidden > 0 && width != config_.width) {
      // A whole number of blocks of weights, so that the model can be quantised.
      config_.hidden = round_up<std::int64_t>(
          std::min<std::int64_t>(width, 1 << 24) * config_.hidden / config_.width, 32);
    }
    config_.heads = heads;
    config_.width = width;
  }

  void choose_shape() {
    config_ = ModelConfig::preset(*settings_.preset);
    // Token files do not tell their vocabulary, and nearly all have GPT-2's.
    if (!options_.settings.preset) config_.vocabulary = ModelConfig::preset("gpt2").vocabulary;
    if (plan_.tokenizer) config_.vocabulary = plan_.tokenizer->size();
    config_.layers = settings_.layers.value_or(config_.layers);
    resize(settings_.heads.value_or(config_.heads), settings_.width.value_or(config_.width));
    config_.vocabulary = settings_.vocabulary.value_or(config_.vocabulary);
    config_.context = settings_.context.value_or(default_context(config_));
    const std::int32_t end_of_text =
        plan_.tokenizer ? plan_.tokenizer->end_of_text().value_or(-1) : config_.bos_id;
    config_.bos_id = end_of_text < config_.vocabulary ? end_of_text : -1;
    config_.eos_ids.assign(config_.bos_id < 0 ? 0 : 1, config_.bos_id);
    config_.validate();
    adopt_shape();
  }

  void adopt_shape() {
    settings_.layers = config_.layers;
    settings_.heads = config_.heads;
    settings_.width = config_.width;
    settings_.vocabulary = config_.vocabulary;
    settings_.context = settings_.context.value_or(default_context(config_));
    require(*settings_.context <= config_.context, "--context ", *settings_.context,
            " is beyond the model's ", config_.context, " positions; lower it.");
    if (!plan_.tokenizer) return;
    require(plan_.tokenizer->size() <= config_.vocabulary, "The tokenizer has ",
            plan_.tokenizer->size(), " tokens and the model only ", config_.vocabulary,
            "; take the model's own tokenizer, or a larger --vocabulary.");
  }

  void refuse_changed_inputs(const Hashes& saved) const {
    const auto refuse = [](bool same, std::string_view what) {
      require(same, what, " is not what the run began with; restore it, or start a new run with ",
              "another --out.");
    };
    refuse(hashes_.data == saved.data, "The content of --data");
    refuse(hashes_.val_data == saved.val_data, "The content of --val-data");
    refuse(hashes_.tokenizer == saved.tokenizer, "The checkpoint's tokenizer");
    refuse(hashes_.model == saved.model, "The content of --model");
  }

  [[nodiscard]] TokenStream tokens_of(const Corpus& corpus) {
    if (!corpus.is_text()) {
      return map_tokens(corpus.files,
                        plan_.tokenizer ? plan_.tokenizer->size() : config_.vocabulary, listener_);
    }
    const Path cache = cache_folder(options_.cache_folder);
    return tokenise(corpus, *plan_.tokenizer,
                    {(cache.empty() ? Path(".weft-cache") : cache) / "tokens"}, pool_, listener_);
  }

  void read_tokens() {
    plan_.training = tokens_of(training_);
    const std::int64_t context = *settings_.context;
    require(plan_.training.size() > context, "The data has ", plan_.training.size(),
            " tokens, and a context of ", context, " needs at least ", context + 1,
            "; give more data or a smaller --context.");
    if (validation_.files.empty()) {
      hold_out();
    } else {
      plan_.validation = tokens_of(validation_);
      require(plan_.validation.size() >= 2, "--val-data has ", plan_.validation.size(),
              " tokens, and a prediction needs 2; give more.");
    }
    require(*settings_.early_stop == 0 || plan_.validation.size() > 0,
            "--early-stop needs validation data; give --val-data or --val-fraction.");
    settle_length(settings_, plan_.windows().per_epoch());
  }

  void hold_out() {
    const TokenStream all = plan_.training;
    const auto size = static_cast<double>(all.size());
    const double share =
        settings_.val_fraction.value_or(std::min(kValidationShare, kMostHeldOutTokens / size));
    const auto kept = static_cast<std::int64_t>(size * (1 - share));
    const bool suffices = kept > *settings_.context && all.size() - kept >= 2;
    if (share > 0 && !suffices) {
      require(!settings_.val_fraction, "--val-fraction ", share, " leaves ", kept,
              " tokens for training and ", all.size() - kept, " for validation, which need ",
              *settings_.context + 1, " and 2; give more data or another fraction.");
      listener_.notice("The data is too short to hold a part out, so there is no validation");
    }
    settings_.val_fraction = suffices ? share : 0;
    if (!suffices) return;
    plan_.training = all.slice(0, kept);
    plan_.validation = all.slice(kept, all.size());
  }

  const TrainOptions& options_;
  const Device& device_;
  Listener listener_;
  ThreadPool pool_;
  Plan plan_;
  TrainSettings& settings_ = plan_.record.settings;
  ModelConfig& config_ = plan_.record.config;
  Hashes& hashes_ = plan_.record.hashes;
  Corpus training_;
  Corpus validation_;
};

}  // namespace

TrainingWindows Plan::windows() const { return {training, *settings().context, *settings().seed}; }

optim::Schedule Plan::schedule() const {
  return {.kind = *settings().schedule,
          .rate = *settings().lr,
          .min_rate = *settings().min_lr,
          .warmup = *settings().warmup,
          .steps = *settings().steps};
}

bool Plan::stays_on_device() const {
  return checkpoint && checkpoint->record().device_id == record.device_id &&
         checkpoint->record().device_name == record.device_name;
}

Plan make_plan(const TrainOptions& options, const Device& device) {
  check(options);
  Planner planner(options, device);
  return options.resume ? std::move(planner).resume() : std::move(planner).begin();
}

}  // namespace weft::train
