#include "models/pooling.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "formats/diagnose.h"
#include "formats/gguf.h"
#include "formats/json_file.h"
#include "formats/model_folder.h"
#include "models/config_file.h"
#include "models/family.h"

namespace weft::models {
namespace {

using Mode = Pooling::Mode;

struct ModeName {
  Mode mode;
  std::string_view name;
  std::string_view switch_key;  ///< Older files have a switch for each mode.
  int gguf_type;                ///< 0 if llama.cpp lacks it.
};

constexpr auto kModes = std::to_array<ModeName>({
    {Mode::Mean, "mean", "pooling_mode_mean_tokens", 1},
    {Mode::First, "cls", "pooling_mode_cls_token", 2},
    {Mode::Last, "lasttoken", "pooling_mode_lasttoken", 3},
    {Mode::Max, "max", "pooling_mode_max_tokens", 0},
    {Mode::SumOverRoot, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", 0},
    {Mode::RisingMean, "weightedmean", "pooling_mode_weightedmean_tokens", 0},
});
constexpr int kGgufRank = 4;

/// The settings that llama.cpp has no keys for, as JSON with the names of sentence-transformers.
constexpr const char* kGgufSettings = "weft.pooling";
constexpr const char* kActivation = "sbert_ce_default_activation_function";

const ModeName& name_of(Mode mode) { return *std::ranges::find(kModes, mode, &ModeName::mode); }

Json read_if_there(const Path& path) {
  return is_file(path) ? read_json_file(path) : Json::object();
}

bool has_scores(const ModelConfig& config) {
  return std::ranges::count(parameter_specs(config), "classifier.weight",
                            &nn::ParameterSpec::name) > 0;
}

void read_mode(const Json& json, const std::string& source, Pooling& pooling) {
  require_supported(json, source, "include_prompt", {true});
  const Json* named = json.find("pooling_mode");
  std::vector<Mode> modes;
  for (const ModeName& own : kModes) {
    const bool is_named = named && (*named == Json(own.name) || *named == Json::array({own.name}));
    if (named ? is_named : json.get(own.switch_key, false)) modes.push_back(own.mode);
  }
  if (modes.size() != 1) {
    fail(ErrorKind::Unsupported, source,
         " does not name just one \"pooling_mode\" that Weft knows; ", "use another model.");
  }
  pooling.mode = modes[0];
}

/// Takes whichever of these settings `json` has.
void read_settings(const Json& json, Pooling& pooling) {
  pooling.max_tokens = json.get("max_seq_length", pooling.max_tokens);
  pooling.lowercases = json.get("do_lower_case", pooling.lowercases);
  pooling.default_prompt = json.get("default_prompt_name", pooling.default_prompt);
  if (const Json* prompts = json.find("prompts")) {
    for (const Json& prompt : prompts->members())
      pooling.prompts[prompt.key()] = prompt.as<std::string>();
  }
  for (const char* key : {kActivation, "activation_fn"}) {
    const Json* function = json.find(key);
    if (!function) continue;
    pooling.has_sigmoid = function->as<std::string_view>().ends_with("Sigmoid");
    if (!pooling.has_sigmoid && !function->as<std::string_view>().ends_with("Identity")) {
      function->reject("Sigmoid or Identity");
    }
  }
}

Json settings_of(const Pooling& pooling) {
  Json prompts = Json::object();
  for (const auto& [name, prompt] : pooling.prompts) prompts.add(name, prompt);
  const std::string& name = pooling.default_prompt;
  return Json::object(
      {{"prompts", prompts}, {"default_prompt_name", name.empty() ? Json() : Json(name)}});
}

Json input_settings_of(const Pooling& pooling) {
  return Json::object(
      {{"max_seq_length", pooling.max_tokens > 0 ? Json(pooling.max_tokens) : Json()},
       {"do_lower_case", pooling.lowercases}});
}

const char* activation_of(const Pooling& pooling) {
  return pooling.has_sigmoid ? "torch.nn.modules.activation.Sigmoid"
                             : "torch.nn.modules.linear.Identity";
}

void read_modules(const Path& folder, Pooling& pooling) {
  const Json modules = read_json_file(folder / kModulesFile);
  for (const Json& module : modules.items()) {
    const auto type = module.get<std::string_view>("type");
    const auto path = module.get<std::string>("path");
    if (type.ends_with(".Normalize")) {
      pooling.normalizes = true;
    } else if (type.ends_with(".Pooling") && is_plain_file_name(path)) {
      const Path file = folder / path / "config.json";
      read_mode(read_json_file(file), file.string(), pooling);
    } else if (!type.ends_with(".Transformer") || !path.empty()) {
      fail(ErrorKind::Unsupported, folder / kModulesFile, " has the module ", type,
           ", which Weft does not support; use a model that only pools and normalises.");
    }
  }
}

void read_folder(const Path& folder, Pooling& pooling) {
  // A tokenizer without a limit has a huge number in its place.
  const auto limit = read_if_there(folder / "tokenizer_config.json").get("model_max_length", 0.0);
  if (limit > 0 && limit < 1e9) pooling.max_tokens = static_cast<std::int64_t>(limit);
  if (is_file(folder / kModulesFile)) read_modules(folder, pooling);
  if (pooling.is_reranker) {
    const Json config = read_json_file(folder / "config.json");
    pooling.has_sigmoid = true;
    read_settings(
        config.find("sentence_transformers") ? config.at("sentence_transformers") : config,
        pooling);
  }
  for (const char* name : kSentenceSettingsFiles)
    read_settings(read_if_there(folder / name), pooling);
}

std::string gguf_key(const ModelConfig& config) {
  return concat(family_of(config).facts().gguf_name, ".pooling_type");
}

}  // namespace

std::optional<Pooling> read_pooling(const Path& model, const ModelConfig& config) {
  const bool is_encoder = family_of(config).facts().is_encoder;
  Pooling pooling{.is_reranker = has_scores(config)};
  if (is_gguf(model)) {
    const Gguf file = Gguf::open(model);
    const std::int64_t type = file.metadata().integer(gguf_key(config)).value_or(0);
    const std::optional<std::string> own = file.metadata().text(kGgufSettings);
    const auto known = std::ranges::find(kModes, type, &ModeName::gguf_type);
    if (!is_encoder && !own && (type == 0 || known == kModes.end())) return std::nullopt;
    if (type != 0 && known != kModes.end()) pooling.mode = known->mode;
    pooling.normalizes = true;  // As llama.cpp does.
    if (own) {
      const Json json = Json::parse(*own, file.source());
      read_mode(json, file.source(), pooling);
      read_settings(json, pooling);
      pooling.normalizes = json.get<bool>("normalize");
    }
  } else {
    if (!is_encoder && !is_file(model / kModulesFile)) return std::nullopt;
    read_folder(model, pooling);
  }
  if (pooling.is_reranker) {
    pooling.mode = Mode::First;
    pooling.normalizes = false;
  }
  return pooling;
}

void write_pooling(const Pooling& pooling, const ModelConfig& config, GgufMetadata& metadata) {
  const ModeName& mode = name_of(pooling.mode);
  metadata.set_integer(gguf_key(config), pooling.is_reranker ? kGgufRank : mode.gguf_type);
  Json json = settings_of(pooling);
  const Json input = input_settings_of(pooling);
  for (const Json& member : input.members()) json.add(member.key(), member);
  json.add("pooling_mode", mode.name).add("normalize", pooling.normalizes);
  metadata.set_text(kGgufSettings, json.add(kActivation, activation_of(pooling)).dump());
}

void write_pooling(const Pooling& pooling, const ModelConfig& config, const Path& folder) {
  const auto write = [&](const Path& name, const Json& json) {
    write_file(folder / name, json.dump(2) + '\n');
  };
  if (pooling.is_reranker) {
    return write("config.json",
                 read_json_file(folder / "config.json").set(kActivation, activation_of(pooling)));
  }
  Json modules = Json::array();
  const auto add = [&](std::string_view type, std::string_view path) {
    const std::size_t index = modules.items().size();
    modules.push(Json::object({{"idx", index},
                               {"name", concat(index)},
                               {"path", path},
                               {"type", concat("sentence_transformers.models.", type)}}));
  };
  add("Transformer", "");
  add("Pooling", kPoolingFolder);
  if (pooling.normalizes) add("Normalize", "2_Normalize");
  write(kModulesFile, modules);

  Json modes = Json::object({{"word_embedding_dimension", config.width}});
  for (const ModeName& own : kModes) modes.add(own.switch_key, own.mode == pooling.mode);
  create_folder(folder / kPoolingFolder);
  write(Path(kPoolingFolder) / "config.json", modes);
  write(kSentenceSettingsFiles[0], input_settings_of(pooling));
  write(kSentenceSettingsFiles[1], settings_of(pooling));
}

}  // namespace weft::models
