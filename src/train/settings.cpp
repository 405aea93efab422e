#include "train/settings.h"

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "base/fail.h"
#include "base/file.h"
#include "models/weight_types.h"
#include "train/data_tokenizer.h"
#include "train/records.h"
#include "train/run_folder.h"

namespace weft::train {
namespace {

using Kind = optim::Schedule::Kind;

// Far beyond any run, and small enough that no count of rows or tokens overflows.
constexpr double kMostRows = 1 << 20;
constexpr double kMostRank = 4096;
constexpr double kHuge = 1e30;
constexpr double kBelowOne = 0.999999;

/// Whether a resumed run may take another value. Inputs may move, but their hashes must stay.
enum class OnResume : std::uint8_t { Fixed, Free };

struct Rule {
  std::string_view name;
  OnResume on_resume = OnResume::Fixed;
  double least = 0;  ///< With `most`, the range of a number.
  double most = kHuge;
};

template <class Visit>
void for_each_setting(const Visit& visit) {
  using S = TrainSettings;
  using enum OnResume;
  visit(&S::preset, {"preset"});
  visit(&S::model, {"model", Free});
  visit(&S::tokenizer, {"tokenizer"});
  visit(&S::layers, {"layers", Fixed, 1});
  visit(&S::heads, {"heads", Fixed, 1});
  visit(&S::width, {"width", Fixed, 1});
  visit(&S::vocabulary, {"vocabulary", Fixed, 1});
  visit(&S::context, {"context", Fixed, 1, kMostRows});
  visit(&S::freeze, {"freeze"});
  visit(&S::lora, {"lora", Fixed, 1, kMostRank});
  visit(&S::lora_alpha, {"lora_alpha", Fixed, 1e-9});
  visit(&S::lora_targets, {"lora_targets"});
  visit(&S::lora_tokens, {"lora_tokens"});
  visit(&S::type, {"type"});
  visit(&S::data, {"data", Free});
  visit(&S::val_data, {"val_data", Free});
  visit(&S::val_fraction, {"val_fraction", Fixed, 0, kBelowOne});
  visit(&S::roles, {"roles"});
  visit(&S::encoding, {"encoding", Free});
  visit(&S::steps, {"steps", Free, 1, kMostSteps});
  visit(&S::epochs, {"epochs", Free, 1e-9, kMostSteps});
  visit(&S::time_limit, {"time_limit", Free});
  visit(&S::early_stop, {"early_stop", Free});
  visit(&S::batch, {"batch", Fixed, 1, kMostRows});
  visit(&S::micro_batch, {"micro_batch", Free, 1});
  visit(&S::recompute, {"recompute", Free});
  visit(&S::precision, {"precision", Free});
  visit(&S::optimizer, {"optimizer"});
  visit(&S::lr, {"lr", Free});
  visit(&S::min_lr, {"min_lr", Free});
  visit(&S::schedule, {"schedule"});
  visit(&S::warmup, {"warmup", Free, 0, kMostSteps});
  visit(&S::betas, {"betas", Fixed, 0, kBelowOne});
  visit(&S::weight_decay, {"weight_decay"});
  visit(&S::clip, {"clip"});
  visit(&S::dropout, {"dropout", Fixed, 0, kBelowOne});
  visit(&S::seed, {"seed"});
  visit(&S::eval_every, {"eval_every", Free});
  visit(&S::save_every, {"save_every", Free});
  visit(&S::sample_every, {"sample_every", Free});
}

/// A run may do without these. It settles all others before its first checkpoint.
constexpr auto kOptional = std::to_array<std::string_view>(
    {"preset", "model", "tokenizer", "freeze", "lora", "lora_alpha", "lora_targets", "lora_tokens",
     "type", "val_data", "val_fraction", "roles", "encoding", "epochs"});

std::string flag_of(std::string_view name) {
  std::string flag = concat("--", name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

constexpr auto names_of(Precision /*tag*/) { return std::array{"f32", "mixed", "bf16"}; }
constexpr auto names_of(Kind /*tag*/) { return std::array{"cosine", "constant", "wsd"}; }
constexpr auto names_of(TrainOptimizer /*tag*/) {
  return std::array{"adamw", "muon", "sgd", "adam"};
}

template <class T>
Json json_of(const std::optional<T>& value) {
  if (!value) return {};
  if constexpr (std::is_enum_v<T>) {
    return names_of(T{}).at(static_cast<std::size_t>(*value));
  } else if constexpr (std::convertible_to<T, Json>) {
    return *value;
  } else {
    return Json::array(*value);
  }
}

template <class T>
void read_value(const Json& json, std::optional<T>& value) {
  if constexpr (std::is_enum_v<T>) {
    constexpr auto kNames = names_of(T{});
    const auto name = std::ranges::find(kNames, json.as<std::string_view>());
    if (name == kNames.end()) json.reject(concat("a name such as ", kNames[0]));
    value = static_cast<T>(name - kNames.begin());
  } else {
    value = json.as<T>();
  }
}

template <class T>
void check_range(const T& value, const Rule& rule) {
  if constexpr (std::is_arithmetic_v<T>) {
    const auto number = static_cast<double>(value);
    require(number >= rule.least, flag_of(rule.name), " must be at least ", rule.least, ", not ",
            number, '.');
    require(number <= rule.most, flag_of(rule.name), " must be at most ", rule.most, ", not ",
            number, '.');
  } else if constexpr (std::same_as<T, std::vector<double>>) {
    for (const double number : value) check_range(number, rule);
  }
}

void make_absolute(std::string& path) {
  std::error_code error;
  if (!is_file(path) && !is_folder(path)) return;
  if (const Path full = std::filesystem::canonical(Path(path).parent_path() / ".", error); !error) {
    // The last name stays, though it be a link: its extension tells what the file holds.
    Path result = (full / Path(path).filename()).lexically_normal();
    path = (result.has_filename() ? result : result.parent_path()).string();
  }
}

}  // namespace

void check_values(const TrainSettings& settings) {
  for_each_setting([&](auto member, const Rule& rule) {
    if (settings.*member) check_range(*(settings.*member), rule);
  });
  require(!settings.betas || settings.betas->size() == 2,
          "--betas takes two numbers, as in 0.9,0.99.");
  // Reading these refuses a bad one.
  if (settings.roles) static_cast<void>(Roles(*settings.roles));
  if (settings.encoding) check_encoding(*settings.encoding);
  if (settings.type) static_cast<void>(models::weights_of_type(*settings.type));
  if (settings.tokenizer) static_cast<void>(bpe_size(*settings.tokenizer));
  if (settings.lr && settings.min_lr) {
    require(*settings.min_lr <= *settings.lr, "--min-lr ", *settings.min_lr, " is above --lr ",
            *settings.lr, "; lower the one or raise the other.");
  }
}

void fill(TrainSettings& settings, const TrainSettings& defaults) {
  for_each_setting([&](auto member, const Rule&) {
    if (!(settings.*member)) settings.*member = defaults.*member;
  });
}

void check(const TrainOptions& options) {
  const TrainSettings& given = options.settings;
  check_values(given);
  require(!options.resume || !options.overwrite,
          "--resume continues a run and --overwrite replaces it; give one of them.");
  require(options.resume || (given.data && !given.data->empty()),
          "--data is needed: text files, JSON Lines, token files or folders.");
  require(!given.steps || !given.epochs, "--steps and --epochs both set the length; give one.");
  require(!given.val_data || !given.val_fraction,
          "--val-data and --val-fraction both choose the validation data; give one.");
  if (!continues_run(options)) {
    require(given.model || (!given.lora && !given.type), given.lora ? "--lora" : "--type",
            " is for fine-tuning; name the base with --model.");
    require(given.lora || (!given.lora_alpha && !given.lora_targets && !given.lora_tokens),
            "--lora-alpha, --lora-targets and --lora-tokens need --lora RANK; add it.");
  }
  if (!given.model) return;
  const Json values = to_json(given);
  for (const char* name : {"preset", "layers", "heads", "width", "vocabulary"}) {
    require(values.find(name) == nullptr, "--model brings its own shape; leave out ", flag_of(name),
            '.');
  }
  const std::string tokenizer = given.tokenizer.value_or("");
  require(!is_made_from_data(tokenizer),
          "--model was trained on its own tokens; leave out --tokenizer ", tokenizer, '.');
}

TrainSettings with_absolute_paths(TrainSettings given) {
  if (given.model) make_absolute(*given.model);
  if (given.tokenizer && !is_made_from_data(*given.tokenizer)) make_absolute(*given.tokenizer);
  for (auto* paths : {&given.data, &given.val_data}) {
    if (*paths) std::ranges::for_each(**paths, make_absolute);
  }
  return given;
}

TrainSettings with_moved_paths(TrainSettings saved, const Path& from, const Path& to) {
  const auto exists = [](const Path& path) { return is_file(path) || is_folder(path); };
  const auto follow = [&](std::string& path) {
    if (!Path(path).has_root_directory() || exists(path)) return;
    const Path relative = Path(path).lexically_relative(from);
    const Path moved = (to / relative).lexically_normal();
    if (!relative.empty() && exists(moved)) path = moved.string();
  };
  if (saved.model) follow(*saved.model);
  for (auto* paths : {&saved.data, &saved.val_data}) {
    if (*paths) std::ranges::for_each(**paths, follow);
  }
  return saved;
}

TrainSettings with_changes(TrainSettings saved, const TrainSettings& given) {
  if (given.steps) saved.epochs.reset();
  // The whole schedule follows a new peak.
  if (given.lr && given.lr != saved.lr && *saved.lr > 0) *saved.min_lr *= *given.lr / *saved.lr;
  for_each_setting([&](auto member, const Rule& rule) {
    if (!(given.*member) || given.*member == saved.*member) return;
    require(rule.on_resume == OnResume::Free, flag_of(rule.name), " is ",
            setting_text(json_of(given.*member)), ", but the run began with ",
            setting_text(json_of(saved.*member)),
            "; leave it out to resume, or start a new run with another --out.");
    saved.*member = given.*member;
  });
  check_values(saved);
  return saved;
}

std::vector<std::string> differences(const TrainSettings& before, const TrainSettings& after) {
  std::vector<std::string> found;
  for_each_setting([&](auto member, const Rule& rule) {
    if (before.*member == after.*member) return;
    found.push_back(concat(flag_of(rule.name), ' ', setting_text(json_of(before.*member)), " → ",
                           setting_text(json_of(after.*member))));
  });
  return found;
}

Json to_json(const TrainSettings& settings) {
  Json json = Json::object();
  for_each_setting(
      [&](auto member, const Rule& rule) { json.add(rule.name, json_of(settings.*member)); });
  return json;
}

TrainSettings settings_from_json(const Json& json) {
  TrainSettings settings;
  for_each_setting([&](auto member, const Rule& rule) {
    if (const Json* value = json.find(rule.name)) read_value(*value, settings.*member);
  });
  check_values(settings);
  return settings;
}

TrainSettings saved_settings(const Json& json) {
  TrainSettings settings = settings_from_json(json);
  for_each_setting([&](auto member, const Rule& rule) {
    require(settings.*member || std::ranges::count(kOptional, rule.name) > 0, "it has no ",
            flag_of(rule.name), "; start a new run.");
  });
  // A later Weft may add a setting within this format, as long as it is null where it is not used.
  const Json known = to_json(settings);
  for (const Json& value : json.members()) {
    if (value.is_null() || known.find(value.key())) continue;
    fail(ErrorKind::Unsupported, "The run was begun with ", flag_of(value.key()),
         ", which this Weft does not have; resume it with a newer Weft.");
  }
  return settings;
}

std::string setting_text(const Json& value) {
  if (value.is_null()) return "none";
  if (value.is_string()) return value.as<std::string>();
  if (!value.is_array()) return value.dump();
  std::string text;
  for (const Json& item : value.items()) {
    text += concat(text.empty() ? "" : (item.is_string() ? " " : ","), setting_text(item));
  }
  return text;
}

}  // namespace weft::train
