#include "train/settings.h"

#include <algorithm>
#include <array>

#include "base/encoding.h"
#include "base/fail.h"
#include "base/file.h"
#include "data/data_tokenizer.h"
#include "data/records.h"
#include "models/weight_types.h"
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

/// Visits each setting of `a` beside that of `b`. Either is a `TrainSettings` or a `RunSettings`.
template <class A, class B, class Visit>
void for_each_setting(A& a, B& b, const Visit& visit) {
  using enum OnResume;
  visit(a.preset, b.preset, {"preset"});
  visit(a.model, b.model, {"model", Free});
  visit(a.tokenizer, b.tokenizer, {"tokenizer"});
  visit(a.layers, b.layers, {"layers", Fixed, 1});
  visit(a.heads, b.heads, {"heads", Fixed, 1});
  visit(a.width, b.width, {"width", Fixed, 1});
  visit(a.vocabulary, b.vocabulary, {"vocabulary", Fixed, 1});
  visit(a.context, b.context, {"context", Fixed, 1, kMostRows});
  visit(a.freeze, b.freeze, {"freeze"});
  visit(a.lora, b.lora, {"lora", Fixed, 1, kMostRank});
  visit(a.lora_alpha, b.lora_alpha, {"lora_alpha", Fixed, 1e-9});
  visit(a.lora_targets, b.lora_targets, {"lora_targets"});
  visit(a.lora_tokens, b.lora_tokens, {"lora_tokens"});
  visit(a.lora_dropout, b.lora_dropout, {"lora_dropout", Fixed, 0, kBelowOne});
  visit(a.lora_whole, b.lora_whole, {"lora_whole"});
  visit(a.dpo_beta, b.dpo_beta, {"dpo_beta", Fixed, 1e-9});
  visit(a.type, b.type, {"type"});
  visit(a.data, b.data, {"data", Free});
  visit(a.val_data, b.val_data, {"val_data", Free});
  visit(a.val_fraction, b.val_fraction, {"val_fraction", Fixed, 0, kBelowOne});
  visit(a.roles, b.roles, {"roles"});
  visit(a.columns, b.columns, {"columns"});
  visit(a.encoding, b.encoding, {"encoding", Free});
  visit(a.steps, b.steps, {"steps", Free, 1, kMostSteps});
  visit(a.epochs, b.epochs, {"epochs", Free, 1e-9, kMostSteps});
  visit(a.time_limit, b.time_limit, {"time_limit", Free});
  visit(a.early_stop, b.early_stop, {"early_stop", Free});
  visit(a.batch, b.batch, {"batch", Fixed, 1, kMostRows});
  visit(a.micro_batch, b.micro_batch, {"micro_batch", Free, 1});
  visit(a.recompute, b.recompute, {"recompute", Free});
  visit(a.precision, b.precision, {"precision", Free});
  visit(a.optimizer, b.optimizer, {"optimizer"});
  visit(a.lr, b.lr, {"lr", Free});
  visit(a.min_lr, b.min_lr, {"min_lr", Free});
  visit(a.schedule, b.schedule, {"schedule"});
  visit(a.warmup, b.warmup, {"warmup", Free, 0, kMostSteps});
  visit(a.betas, b.betas, {"betas", Fixed, 0, kBelowOne});
  visit(a.weight_decay, b.weight_decay, {"weight_decay"});
  visit(a.clip, b.clip, {"clip"});
  visit(a.dropout, b.dropout, {"dropout", Fixed, 0, kBelowOne});
  visit(a.seed, b.seed, {"seed"});
  visit(a.eval_every, b.eval_every, {"eval_every", Free});
  visit(a.save_every, b.save_every, {"save_every", Free});
  visit(a.sample_every, b.sample_every, {"sample_every", Free});
}

template <class Settings, class Visit>
void for_each_setting(Settings& settings, const Visit& visit) {
  for_each_setting(settings, settings,
                   [&](auto& value, auto&, const Rule& rule) { visit(value, rule); });
}

std::string named(std::string_view setting) { return concat('`', setting, '`'); }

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
    require(number >= rule.least, named(rule.name), " must be at least ", rule.least, ", not ",
            number, '.');
    require(number <= rule.most, named(rule.name), " must be at most ", rule.most, ", not ", number,
            '.');
  } else if constexpr (std::same_as<T, std::vector<double>>) {
    for (const double number : value) check_range(number, rule);
  }
}

void make_absolute(std::string& path) {
  std::error_code error;
  if (!is_file(path) && !is_folder(path)) {
    data::DataName name = data::DataName::parse(path);
    if (name.part.empty() || !is_folder(name.source)) return;
    make_absolute(name.source);
    path = concat(name.source, ':', name.part);
    return;
  }
  if (const Path full = std::filesystem::canonical(Path(path).parent_path() / ".", error); !error) {
    // The last name stays, though it be a link: its extension tells what the file holds.
    Path result = (full / Path(path).filename()).lexically_normal();
    path = (result.has_filename() ? result : result.parent_path()).generic_string();
  }
}

}  // namespace

void check_values(const TrainSettings& settings) {
  for_each_setting(settings, [](const auto& value, const Rule& rule) {
    if (value) check_range(*value, rule);
  });
  require(!settings.betas || settings.betas->size() == 2,
          "`betas` takes two numbers, as in 0.9,0.99.");
  // Reading these refuses a bad one.
  if (settings.roles) static_cast<void>(data::Roles(*settings.roles));
  if (settings.columns) static_cast<void>(data::Columns(*settings.columns));
  if (settings.encoding) check_encoding(*settings.encoding);
  if (settings.type) static_cast<void>(models::weights_of_type(*settings.type));
  if (settings.tokenizer) static_cast<void>(data::bpe_size(*settings.tokenizer));
  if (settings.lr && settings.min_lr) {
    require(*settings.min_lr <= *settings.lr, "`min_lr` ", *settings.min_lr, " is above `lr` ",
            *settings.lr, "; lower the one or raise the other.");
  }
}

void fill(TrainSettings& settings, const TrainSettings& defaults) {
  for_each_setting(settings, defaults, [](auto& value, const auto& usual, const Rule&) {
    if (!value) value = usual;
  });
}

void check(const TrainOptions& options) {
  const TrainSettings& given = options.settings;
  check_values(given);
  require(!options.resume || !options.overwrite,
          "`resume` continues a run and `overwrite` replaces it; give one of them.");
  require(options.resume || (given.data && !given.data->empty()),
          "`data` is needed: files of text, records or tokens, folders, or a data set on the hub.");
  require(!given.steps || !given.epochs, "`steps` and `epochs` both set the length; give one.");
  require(!given.val_data || !given.val_fraction,
          "`val_data` and `val_fraction` both choose the validation data; give one.");
  if (!continues_run(options)) {
    require(given.model || (!given.lora && !given.type), given.lora ? "`lora`" : "`type`",
            " is for fine-tuning; name the base with `model`.");
    for_each_setting(given, [&](const auto& value, const Rule& rule) {
      require(given.lora || !value || !rule.name.starts_with("lora_"), named(rule.name),
              " needs `lora` RANK; add it.");
    });
  }
  if (!given.model) return;
  const Json values = to_json(given);
  for (const char* name : {"preset", "layers", "heads", "width", "vocabulary"}) {
    require(values.find(name) == nullptr, "`model` brings its own shape; leave out ", named(name),
            '.');
  }
  const std::string tokenizer = given.tokenizer.value_or("");
  require(!data::is_made_from_data(tokenizer),
          "`model` was trained on its own tokens; leave out `tokenizer` ", tokenizer, '.');
}

TrainSettings with_absolute_paths(TrainSettings given) {
  if (given.model) make_absolute(*given.model);
  if (given.tokenizer && !data::is_made_from_data(*given.tokenizer))
    make_absolute(*given.tokenizer);
  for (auto* paths : {&given.data, &given.val_data}) {
    if (*paths) std::ranges::for_each(**paths, make_absolute);
  }
  return given;
}

TrainSettings with_moved_paths(TrainSettings saved, const Path& from, const Path& to) {
  const auto exists = [](const Path& path) { return is_file(path) || is_folder(path); };
  const auto follow = [&](std::string& path) {
    if (!is_absolute_anywhere(path) || exists(path)) return;
    const Path relative = Path(path).lexically_relative(from);
    const Path moved = (to / relative).lexically_normal();
    if (!relative.empty() && exists(moved)) path = moved.generic_string();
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
  for_each_setting(saved, given, [](auto& value, const auto& asked, const Rule& rule) {
    if (!asked || asked == value) return;
    require(rule.on_resume == OnResume::Free, named(rule.name), " is ",
            setting_text(json_of(asked)), ", but the run began with ", setting_text(json_of(value)),
            "; leave it out to resume, or start a new run with another `out`.");
    value = asked;
  });
  check_values(saved);
  return saved;
}

RunSettings resolved(const TrainSettings& settings) {
  RunSettings run;
  for_each_setting(run, settings, [](auto& value, const auto& given, const Rule& rule) {
    if constexpr (std::same_as<decltype(value), std::remove_cvref_t<decltype(given)>&>) {
      value = given;
    } else {
      require(given.has_value(), "it has no ", named(rule.name), "; start a new run.");
      value = *given;
    }
  });
  return run;
}

TrainSettings as_given(const RunSettings& run) {
  TrainSettings settings;
  for_each_setting(settings, run, [](auto& value, const auto& own, const Rule&) { value = own; });
  return settings;
}

std::vector<std::string> differences(const RunSettings& before, const RunSettings& after) {
  const TrainSettings first = as_given(before);
  const TrainSettings second = as_given(after);
  std::vector<std::string> found;
  for_each_setting(first, second, [&](const auto& was, const auto& is, const Rule& rule) {
    if (was == is) return;
    found.push_back(concat(named(rule.name), ' ', setting_text(json_of(was)), " → ",
                           setting_text(json_of(is))));
  });
  return found;
}

Json to_json(const TrainSettings& settings) {
  Json json = Json::object();
  for_each_setting(
      settings, [&](const auto& value, const Rule& rule) { json.add(rule.name, json_of(value)); });
  return json;
}

TrainSettings settings_from_json(const Json& json) {
  TrainSettings settings;
  for_each_setting(settings, [&](auto& value, const Rule& rule) {
    if (const Json* member = json.find(rule.name)) read_value(*member, value);
  });
  check_values(settings);
  return settings;
}

RunSettings saved_settings(const Json& json) {
  const TrainSettings settings = settings_from_json(json);
  require(settings.micro_batch && settings.recompute,
          "it has no `micro_batch` or `recompute`; start a new run.");
  // A later Weft may add a setting within this format, as long as it is null where it is not used.
  const Json known = to_json(settings);
  for (const Json& value : json.members()) {
    if (value.is_null() || known.find(value.key())) continue;
    fail(ErrorKind::Unsupported, "The run was begun with ", named(value.key()),
         ", which this Weft does not have; resume it with a newer Weft.");
  }
  return resolved(settings);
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
