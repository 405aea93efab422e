#include "models/config_file.h"

#include <algorithm>
#include <set>

#include "base/encoding.h"
#include "base/fail.h"
#include "formats/json_file.h"
#include "models/family.h"

namespace weft {
namespace {

using models::Family;

/// The family that a config's "model_type" names. Only GPT-2's oldest configs lack one.
const Family& family_in(const Json& json, const std::string& source) {
  const Json* type = json.find("model_type");
  for (const auto& family : models::families()) {
    if (!type ||
        std::ranges::count(family->facts().model_types, type->as<std::string_view>()) > 0) {
      return *family;
    }
  }
  std::string choices;
  for (const auto& family : models::families()) {
    choices += concat(choices.empty() ? "" : ", ", family->facts().model_types.front());
  }
  constexpr std::size_t kLongestQuote = 60;
  fail(ErrorKind::Unsupported, source, " sets \"model_type\" to ",
       type->dump().size() <= kLongestQuote ? type->dump() : "a long name",
       ", which Weft does not support; use a model where it is one of ", choices, '.');
}

/// The config of the language model: `json` itself, or the part of it that lies beside a vision
/// tower's, together with what the whole says about tokens and weights.
Json text_config_of(const Json& json, const std::string& source) {
  const Json* inner = json.find("text_config");
  const auto type = json.get<std::string>("model_type", "");
  const auto wraps = [&](const auto& family) { return family->facts().wrapper == type; };
  const auto wrapped = std::ranges::find_if(models::families(), wraps);
  if (!inner || type.empty() || wrapped == models::families().end()) return json;
  Json text = *inner;
  if (!text.find("model_type")) text.set("model_type", (*wrapped)->facts().model_types.front());
  if (family_in(text, source).facts().wrapper != type)
    text.at("model_type").reject(concat("that of the text of a ", type));
  for (const char* key : {"bos_token_id", "eos_token_id", "quantization_config"}) {
    if (const Json* value = json.find(key)) text.set(key, *value);
  }
  if (json.get("tie_word_embeddings", false)) text.set("tie_word_embeddings", true);
  return text;
}

/// The one id or the list under `key`. Small models often keep GPT-2's 50,256 though they have no
/// such token, so ids beyond the vocabulary are left out.
std::vector<std::int32_t> token_ids(const Json& json, std::string_view key,
                                    std::int64_t vocabulary) {
  const Json* value = json.find(key);
  if (!value) return {};
  auto ids = value->is_array() ? value->as<std::vector<std::int32_t>>()
                               : std::vector{value->as<std::int32_t>()};
  std::erase_if(ids, [&](std::int32_t id) { return id < 0 || id >= vocabulary; });
  return ids;
}

Json one_or_list(const std::vector<std::int32_t>& ids) {
  if (ids.empty()) return nullptr;
  return ids.size() == 1 ? Json(ids.front()) : Json::array(ids);
}

const char* torch_name(DType dtype) {
  if (dtype == DType::BF16) return "bfloat16";
  return dtype == DType::F16 ? "float16" : "float32";
}

Json with_token_ids(Json json, const ModelConfig& config) {
  return json.set("bos_token_id", config.bos_id >= 0 ? Json(config.bos_id) : Json())
      .set("eos_token_id", one_or_list(config.eos_ids));
}

}  // namespace

ModelConfig ModelConfig::from_json(std::string_view text) {
  const std::string source = "config.json";
  return models::config_from_json(Json::parse(to_utf8(std::string(text), source), source), source);
}

std::string ModelConfig::to_json(DType dtype) const {
  const Family& family = models::family_of(*this);
  Json json = Json::object({{"model_type", family.facts().model_types.front()},
                            {"architectures", Json::array({family.facts().class_name})}});
  const Json own = family.to_json(*this);
  for (const Json& setting : own.members()) json.set(setting.key(), setting);
  json.set("vocab_size", vocabulary)
      .set("tie_word_embeddings", tied_head)
      .set("torch_dtype", torch_name(dtype));
  return with_token_ids(json, *this).dump(2) + '\n';
}

ModelConfig models::config_from_json(const Json& whole, const std::string& source) {
  const Json json = text_config_of(whole, source);
  const Family& family = family_in(json, source);
  require_supported(json, source, "is_causal", {true});
  ModelConfig config = family.from_json(json, source);
  const std::vector<std::int32_t> bos = token_ids(json, "bos_token_id", config.vocabulary);
  if (!bos.empty()) config.bos_id = bos.front();
  config.eos_ids = token_ids(json, "eos_token_id", config.vocabulary);
  require_valid(config, source);
  return config;
}

bool models::has_other_senses(const Path& model) {
  if (!is_file(model / "config.json")) return false;
  const Json json = read_json_file(model / "config.json");
  return json.find("vision_config") || json.find("audio_config");
}

void models::require_valid(const ModelConfig& config, std::string_view source) {
  try {
    config.validate();
  } catch (const Error& error) {
    fail(ErrorKind::InvalidFile, source, " is not valid: ", error.what());
  }
}

void models::require_supported(const Json& json, const std::string& source, std::string_view key,
                               std::initializer_list<Json> supported) {
  const Json* value = json.find(key);
  if (!value || std::ranges::find(supported, *value) != supported.end()) return;
  constexpr std::size_t kLongestQuote = 60;
  const std::string text = value->dump();
  std::string choices;
  for (const Json& choice : supported)
    choices += concat(choices.empty() ? "" : " or ", choice.dump());
  fail(ErrorKind::Unsupported, source, " sets \"", key, '"',
       text.size() <= kLongestQuote ? " to " + text : "",
       ", which Weft does not support; use a model where it is ", choices, '.');
}

Json models::generation_json(const ModelConfig& config) {
  const SamplingDefaults& sampling = config.sampling;
  Json json = Json::object(
      {{"do_sample", sampling.temperature > 0}, {"repetition_penalty", sampling.repeat_penalty}});
  // A greedy model keeps the limits that it names, since they apply once a user sets a temperature.
  const bool samples = sampling.temperature > 0;
  if (samples) json.set("temperature", sampling.temperature);
  if (samples || sampling.top_k > 0) json.set("top_k", sampling.top_k);
  if (samples || sampling.top_p < 1) json.set("top_p", sampling.top_p);
  if (sampling.min_p > 0) json.set("min_p", sampling.min_p);
  return with_token_ids(json, config);
}

void models::read_generation(const Json& json, ModelConfig& config) {
  // transformers samples from the 50 likeliest tokens unless the file gives another number.
  const std::int64_t usual_top_k = json.get("do_sample", false) ? 50 : 0;
  config.sampling = {.temperature = json.get("do_sample", true) ? json.get("temperature", 1.0F) : 0,
                     .top_k = std::max<std::int64_t>(json.get("top_k", usual_top_k), 0),
                     .top_p = json.get("top_p", 1.0F),
                     .min_p = json.get("min_p", 0.0F),
                     .repeat_penalty = json.get("repetition_penalty", 1.0F)};
  std::set known(config.eos_ids.begin(), config.eos_ids.end());
  for (const std::int32_t id : token_ids(json, "eos_token_id", config.vocabulary)) {
    if (known.insert(id).second) config.eos_ids.push_back(id);
  }
}

void models::write_config(const Path& folder, const ModelConfig& config, DType dtype) {
  write_file(folder / "config.json", config.to_json(dtype));
  // One that an earlier model left would be read as this one's.
  const Path generation = folder / "generation_config.json";
  if (config.sampling != SamplingDefaults() || is_file(generation)) {
    write_file(generation, generation_json(config).dump(2) + '\n');
  }
}

ModelConfig models::read_config(const Path& folder) {
  if (!is_folder(folder)) {
    fail(
        ErrorKind::InvalidFile, folder,
        " is not a folder or a GGUF file; name the folder that holds config.json and the weights.");
  }
  const Path path = folder / "config.json";
  if (!is_file(path)) {
    fail(ErrorKind::Io, folder, " has no config.json; name the folder of a Hugging Face model.");
  }
  ModelConfig config = config_from_json(read_json_file(path), path.string());

  const Path generation = folder / "generation_config.json";
  if (is_file(generation)) {
    read_generation(read_json_file(generation), config);
    require_valid(config, generation.string());
  }
  return config;
}

}  // namespace weft
