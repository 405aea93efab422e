#include "train/plan.h"

#include <algorithm>
#include <ctime>
#include <numeric>

#include "base/arithmetic.h"
#include "base/sha256.h"
#include "base/user_cache.h"
#include "data/corpus.h"
#include "data/data_tokenizer.h"
#include "formats/adapter_folder.h"
#include "formats/hub.h"
#include "formats/run_layout.h"
#include "models/adapter.h"
#include "models/model_file.h"
#include "models/preview.h"
#include "text/same_tokens.h"
#include "train/recipes.h"
#include "train/run_folder.h"
#include "train/settings.h"
#include "train/taught_tokens.h"
#include "train/trained_model.h"

namespace weft::train {
namespace {

/// The files that decide a model's weights.
std::vector<Path> files_of_model(const Path& model) {
  if (is_gguf(model)) return gguf_parts(model);
  std::vector<Path> files = data::list_folder(model);
  std::erase_if(files, [](const Path& path) {
    return path.extension() != ".safetensors" && path.filename() != kConfigFile &&
           path.filename() != kAdapterConfig;
  });
  return files;
}

std::string full_path(const Path& path) {
  std::error_code error;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error)
      .generic_string();
}

void require_present(const std::string& path, std::string_view flag) {
  if (!Path(path).has_root_directory() || is_file(path) ||
      is_folder(data::DataName::parse(path).source))
    return;
  fail(ErrorKind::Io, "The run needs ", path,
       ", which is gone; restore it, or give its new path as ", flag, '.');
}

std::string hash_of_batches(const data::Dataset& data) {
  Json figures = Json::array(data.batch(1, 1).targets);
  for (const data::DataCounts& counts : {data.training_counts, data.validation_counts}) {
    figures.push(counts.tokens).push(counts.targets);
  }
  return sha256(figures.dump());
}

constexpr const char* kGpt2 = "openai-community/gpt2";
constexpr double kUsualDpoBeta = 0.1;

class Planner {
 public:
  Planner(const TrainOptions& options, const Device& device)
      : options_(options),
        device_(device),
        listener_{options.notice, options.progress},
        pool_(options.threads) {
    plan_.record.device_id = device.info().id;
    plan_.record.device_name = device.info().name;
    plan_.record.ranks = options.ranks.count;
    if (!options.out.empty()) plan_.record.folder = full_path(options.out);
  }

  Plan begin() && {
    plan_.record.began = std::time(nullptr);
    settings_ = with_absolute_paths(options_.settings);
    if (settings_.model) open_base();
    open_corpora();
    choose_objective();
    settings_ = with_recipe(settings_, config_.architecture);
    choose_tokenizer();
    settings_.model ? adopt_shape() : choose_shape();
    const ModelOptions held = asked_weights(settings_.type);
    if (!settings_.precision) {
      settings_.precision = usual_precision(device_, settings_.lora.has_value(), held, plan_.base);
    }
    settings_.precision = run_precision(*settings_.precision, held, plan_.base);
    read_data();
    if (settings_.lora && !settings_.lora_tokens && !continues_adapter_) {
      std::vector<std::int32_t> tokens = tokens_to_teach(plan_, device_);
      if (!tokens.empty()) plan_.record.settings.lora_tokens = std::move(tokens);
    }
    return std::move(plan_);
  }

  Plan resume() && {
    const Checkpoint& checkpoint = plan_.checkpoint.emplace(open_checkpoint(options_.out));
    const RunRecord& saved = checkpoint.record();
    const std::int64_t step = checkpoint.progress().step;
    settings_ =
        with_changes(with_moved_paths(as_given(saved.settings), saved.folder, plan_.record.folder),
                     with_absolute_paths(options_.settings));
    if (settings_.precision != saved.settings.precision) change_precision(saved.settings.precision);
    if (!plan_.stays_on_device()) {
      settings_.micro_batch = options_.settings.micro_batch;
      settings_.recompute = options_.settings.recompute;
    }
    plan_.record.began = saved.began;
    plan_.record.takes_all_text = saved.takes_all_text;
    hashes_.model = saved.hashes.model;
    const bool names_base = options_.settings.model && settings_.model != saved.settings.model;
    if (settings_.model && (step == 0 || needs_base(settings_) || names_base)) {
      require_present(*settings_.model, "`model`");
      open_base();
    }
    config_ = saved.config;
    for (const std::string& path : *settings_.data) require_present(path, "`data`");
    for (const std::string& path : val_paths()) require_present(path, "`val_data`");
    open_corpora();
    if (!saved.hashes.tokenizer.empty()) {
      set_tokenizer(Tokenizer::load((latest_run(options_.out) / kCheckpointFolder).string()));
    }
    refuse_changed_inputs(saved.hashes);
    if (training_.is_text() && !plan_.tokenizer) {
      fail(ErrorKind::InvalidFile, "The checkpoint in ", options_.out,
           " has no tokenizer for its text; start a new run.");
    }
    adopt_shape();
    read_data();
    if (hashes_.batches != saved.hashes.batches) {
      listener_.notice("The data gives other tokens or batches than when the run began, as under ",
                       "another version of Weft, so the result will differ a little");
    }
    require(*settings_.steps >= step, "The run is at step ", step, " already, beyond a length of ",
            *settings_.steps, "; ask for more steps.");
    return std::move(plan_);
  }

 private:
  [[nodiscard]] Path fetch(const std::string& source, ModelFiles files) const {
    const auto show = [&](const DownloadProgress& download) {
      listener_.progress(download.activity(), download.done, download.total);
    };
    ResolveOptions options{.files = files, .progress = show};
    if (files == ModelFiles::All) options.check = models::require_runnable;
    return resolve_model(source, options);
  }

  /// A resumed run may not have its base at hand. So "mixed" is the half that it had, and after f32
  /// it is bf16 for a model of unknown range.
  void change_precision(Precision saved) {
    if (settings_.precision != Precision::Mixed) return;
    const bool fits_f16 = !settings_.model || asked_weights(settings_.type).dtype == DType::F16;
    if (saved == Precision::MixedBf16 || !fits_f16) settings_.precision = Precision::MixedBf16;
  }

  void open_base() {
    plan_.base = fetch(*settings_.model, ModelFiles::All);
    const auto paths = models::ModelPaths::resolve(plan_.base.string(), "");
    config_ = models::ModelFile::open(paths.base).config();
    own_tokenizer_ = paths.tokenizer();
    std::vector<Path> files = files_of_model(paths.base);
    plan_.inputs.push_back(paths.base);
    if (paths.adapter) {
      const auto adapter = models::Adapter::open(*paths.adapter);
      adopt_adapter(adapter.config());
      config_.vocabulary += adapter.config_for(config_).added_tokens;
      for (const Path& file : files_of_model(*paths.adapter)) files.push_back(file);
      plan_.inputs.push_back(*paths.adapter);
    }
    require(settings_.lora || settings_.type.value_or("f32") == "f32", "`type` ",
            settings_.type.value_or(""),
            " holds a frozen base, and full training needs f32; add "
            "`lora` RANK, or leave out `type`.");
    hashes_.model = data::hash_files(files, pool_, listener_);
  }

  /// A run that starts from an adapter trains it further.
  void adopt_adapter(const nn::LoraConfig& adapter) {
    const auto adopt = [&](auto& setting, const auto& value, std::string_view flag) {
      require(setting.value_or(value) == value, *settings_.model, " is an adapter with another ",
              flag, "; leave that out to train it further, or merge it first with weft convert.");
      setting = value;
    };
    adopt(settings_.lora, adapter.rank, "`lora`");
    adopt(settings_.lora_alpha, adapter.alpha, "`lora_alpha`");
    if (!adapter.targets.empty()) adopt(settings_.lora_targets, adapter.targets, "`lora_targets`");
    if (!adapter.tokens.empty() || settings_.lora_tokens)
      adopt(settings_.lora_tokens, adapter.tokens, "`lora_tokens`");
    if (adapter.dropout > 0 || settings_.lora_dropout)
      adopt(settings_.lora_dropout, Json(adapter.dropout).as<double>(), "`lora_dropout`");
    if (!adapter.whole.empty() || settings_.lora_whole)
      adopt(settings_.lora_whole, adapter.whole, "`lora_whole`");
    continues_adapter_ = true;
  }

  [[nodiscard]] std::vector<std::string> val_paths() const {
    return settings_.val_data.value_or(std::vector<std::string>());
  }

  void open_corpora() {
    std::vector<Path> excluded{options_.out};
    const data::Reading reading{
        settings_.encoding.value_or(""), plan_.record.takes_all_text,
        data::Columns(settings_.columns.value_or(std::vector<std::string>()))};
    validation_ =
        data::Corpus::open(val_paths(), excluded, pool_, listener_, reading, data::Use::Validation);
    for (const std::string& path : val_paths()) excluded.emplace_back(path);
    training_ = data::Corpus::open(*settings_.data, excluded, pool_, listener_, reading);
    if (!settings_.val_data && !settings_.val_fraction)
      validation_ = data::Corpus::open(*settings_.data, excluded, pool_, listener_, reading,
                                       data::Use::HeldOut);
    require(validation_.files.empty() || validation_.is_text() == training_.is_text(),
            "`data` and `val_data` mix token files with text; give both of one kind.");
    hashes_.data = training_.hash;
    hashes_.val_data = validation_.hash;
    for (const data::Corpus* corpus : {&training_, &validation_}) {
      for (const data::DataFile& file : corpus->files) plan_.inputs.push_back(file.path);
    }

    const data::Roles roles(settings_.roles.value_or(std::vector<std::string>()));
    const bool has_replies = training_.has_replies() || validation_.has_replies();
    if (has_replies) training_.read_examples(roles, listener_);
    has_examples_ = has_replies || (settings_.model && training_.read_if_few_records(roles));
    if (has_examples_) validation_.read_examples(roles, listener_);
  }

  void choose_objective() {
    const bool has_pairs = !training_.records.empty() && training_.records[0].rejected;
    require(
        has_pairs || !settings_.dpo_beta,
        R"(`dpo_beta` is for records with "chosen" and "rejected", and `data` has none; leave it out.)");
    if (!has_pairs) return;
    require(settings_.model.has_value(),
            "Preferences can only tune a model that is trained already; name it with `model`.");
    settings_.dpo_beta = settings_.dpo_beta.value_or(kUsualDpoBeta);
  }

  void set_tokenizer(const Tokenizer& tokenizer) {
    plan_.tokenizer = tokenizer;
    hashes_.tokenizer = tokenizer.fingerprint();
  }

  void choose_tokenizer() {
    std::optional<std::string>& name = settings_.tokenizer;
    if (!name && settings_.model) {
      if (Tokenizer::is_in(own_tokenizer_.string())) {
        name = settings_.model;
        set_tokenizer(Tokenizer::load(own_tokenizer_.string()));
      }
      require(name || !training_.is_text(), *settings_.model,
              " has no tokenizer; name one with `tokenizer`, or train on token files.");
      return;
    }
    if (!name && training_.is_text())
      name = is_for_characters(*settings_.preset) ? data::kCharacters : kGpt2;
    if (!name) return;
    set_tokenizer(data::is_made_from_data(*name)
                      ? make_tokenizer(*name, training_, validation_, listener_)
                      : Tokenizer::load(fetch(*name, ModelFiles::Tokenizer).string()));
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
    config_.context = settings_.context.value_or(data::default_context(config_));
    const std::int32_t end_of_text =
        plan_.tokenizer ? plan_.tokenizer->end_of_text().value_or(-1) : config_.bos_id;
    config_.bos_id = end_of_text < config_.vocabulary ? end_of_text : -1;
    config_.eos_ids.assign(config_.bos_id < 0 ? 0 : 1, config_.bos_id);
    config_.validate();
    settings_.context = config_.context;
    adopt_shape();
  }

  /// A new adapter gives the model rows for tokens that were added to its own tokenizer.
  [[nodiscard]] bool adds_tokens() const {
    return settings_.lora && !continues_adapter_ && !plan_.checkpoint && plan_.tokenizer &&
           plan_.tokenizer->size() > config_.vocabulary &&
           Tokenizer::is_in(own_tokenizer_.string()) &&
           text::have_same_tokens(*plan_.tokenizer, Tokenizer::load(own_tokenizer_.string()));
  }

  void adopt_shape() {
    settings_.layers = config_.layers;
    settings_.heads = config_.heads;
    settings_.width = config_.width;
    if (adds_tokens()) config_.vocabulary = plan_.tokenizer->size();
    settings_.vocabulary = config_.vocabulary;
    require(settings_.context.value_or(0) <= config_.context, "`context` ",
            settings_.context.value_or(0), " is beyond the model's ", config_.context,
            " positions; lower it.");
    if (!plan_.tokenizer) return;
    require(plan_.tokenizer->size() <= config_.vocabulary, "The tokenizer has ",
            plan_.tokenizer->size(), " tokens and the model only ", config_.vocabulary,
            "; take the model's own tokenizer, or ",
            settings_.model ? "that with added tokens and `lora` RANK." : "a larger `vocabulary`.");
  }

  void refuse_changed_inputs(const Hashes& saved) const {
    const auto refuse = [](bool same, std::string_view what) {
      require(same, what, " is not what the run began with; restore it, or start a new run with ",
              "another `out`.");
    };
    refuse(hashes_.data == saved.data, "The content of `data`");
    refuse(hashes_.val_data == saved.val_data, "The content of `val_data`");
    refuse(hashes_.tokenizer == saved.tokenizer, "The checkpoint's tokenizer");
    refuse(hashes_.model == saved.model, "The content of `model`");
  }

  [[nodiscard]] data::TokenStream tokens_of(const data::Corpus& corpus) {
    if (!corpus.is_text()) {
      return map_tokens(corpus.files,
                        plan_.tokenizer ? plan_.tokenizer->size() : config_.vocabulary, listener_);
    }
    const Path cache = cache_folder(options_.cache_folder);
    return tokenise(corpus, *plan_.tokenizer, {cache.empty() ? cache : cache / "tokens"}, pool_,
                    listener_);
  }

  [[nodiscard]] data::Dataset read_stream(data::Batching& batching) {
    batching.context = batching.context.value_or(data::default_context(config_));
    data::TokenStream training = tokens_of(training_);
    std::optional<data::TokenStream> validation;
    if (!validation_.files.empty()) validation = tokens_of(validation_);
    return stream_dataset(std::move(training), std::move(validation), batching, listener_);
  }

  [[nodiscard]] data::Dataset read_examples(data::Batching& batching) {
    const data::ExampleEncoder encoder =
        data::encoder_for({&training_, &validation_}, *plan_.tokenizer, plan_.record.began,
                          batching.context.value_or(config_.context), listener_);
    // A template that it has added is saved with the model, so that a chat looks as the training
    // did.
    if (plan_.tokenizer->chat_template().empty()) set_tokenizer(encoder.tokenizer());
    return example_dataset(
        {training_.records, validation_.files.empty() ? nullptr : &validation_.records, encoder,
         data::default_context(config_), config_.context},
        batching, pool_, listener_);
  }

  void read_data() {
    data::Batching batching{settings_.context, settings_.val_fraction, settings_.batch,
                            *settings_.seed};
    plan_.data = has_examples_ ? read_examples(batching) : read_stream(batching);
    settings_.context = batching.context;
    settings_.val_fraction = batching.val_fraction;
    settings_.batch = batching.batch;
    require(*settings_.early_stop == 0 || plan_.data.validation.rows > 0,
            "`early_stop` needs validation data; give `val_data` or `val_fraction`.");
    settle_length(settings_, plan_.data.rows_per_epoch);
    hashes_.batches = hash_of_batches(plan_.data);
    plan_.record.settings = resolved(settings_);
  }

  const TrainOptions& options_;
  const Device& device_;
  data::Listener listener_;
  ThreadPool pool_;
  Plan plan_;
  TrainSettings settings_;  ///< They are resolved into the plan once the data is read.
  ModelConfig& config_ = plan_.record.config;
  Hashes& hashes_ = plan_.record.hashes;
  Path own_tokenizer_;  ///< Where the base keeps it, if it has one.
  data::Corpus training_;
  data::Corpus validation_;
  bool continues_adapter_ = false;
  bool has_examples_ = false;  ///< Rather than one stream of tokens.
};

}  // namespace

optim::Schedule Plan::schedule() const {
  return {.kind = settings().schedule,
          .rate = settings().lr,
          .min_rate = settings().min_lr,
          .warmup = settings().warmup,
          .steps = settings().steps};
}

bool Plan::stays_on_device() const {
  return checkpoint && checkpoint->record().device_id == record.device_id &&
         checkpoint->record().device_name == record.device_name;
}

Plan make_plan(const TrainOptions& options, const Device& device) {
  check(options);
  Planner planner(options, device);
  return continues_run(options) ? std::move(planner).resume() : std::move(planner).begin();
}

}  // namespace weft::train
