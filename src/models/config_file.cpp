#include "models/config_file.h"

#include <algorithm>

#include "base/fail.h"
#include "formats/json.h"

namespace weft {
namespace {

/// Refuses a setting that is present with a value other than those in `supported`.
void require_supported(const Json& json, const std::string& source, std::string_view key,
                       std::initializer_list<Json> supported) {
  const Json* value = json.find(key);
  if (!value || std::ranges::find(supported, *value) != supported.end()) return;
  constexpr std::size_t kLongestQuote = 60;
  const std::string text = value->dump();
  fail(ErrorKind::Unsupported, source, " sets \"", key, '"',
       text.size() <= kLongestQuote ? " to " + text : "",
       ", which Weft does not support; use a model where it is ", supported.begin()->dump(), '.');
}

void require_plain_gpt2(const Json& json, const std::string& source) {
  require_supported(json, source, "model_type", {"gpt2"});
  require_supported(json, source, "activation_function",
                    {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  require_supported(json, source, "scale_attn_weights", {true});
  require_supported(json, source, "scale_attn_by_inverse_layer_idx", {false});
  require_supported(json, source, "add_cross_attention", {false});
  require_supported(json, source, "pruned_heads", {Json::object()});
  require_supported(json, source, "quantization_config", {nullptr});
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

ModelConfig parse_config(std::string_view text, const std::string& source) {
  const Json json = Json::parse(text, source);
  require_plain_gpt2(json, source);
  const bool old_names = !json.find("n_positions") && json.find("n_ctx");
  ModelConfig config{.layers = json.get<std::int64_t>("n_layer"),
                     .heads = json.get<std::int64_t>("n_head"),
                     .width = json.get<std::int64_t>("n_embd"),
                     .hidden = json.get<std::int64_t>("n_inner", 0),
                     .context = json.get<std::int64_t>(old_names ? "n_ctx" : "n_positions"),
                     .vocabulary = json.get<std::int64_t>("vocab_size"),
                     .norm_epsilon = json.get("layer_norm_epsilon", ModelConfig().norm_epsilon),
                     .tied_head = json.get("tie_word_embeddings", true)};
  const std::vector<std::int32_t> bos = token_ids(json, "bos_token_id", config.vocabulary);
  if (!bos.empty()) config.bos_id = bos.front();
  config.eos_ids = token_ids(json, "eos_token_id", config.vocabulary);
  try {
    config.validate();
  } catch (const Error& error) {
    fail(ErrorKind::InvalidFile, source, " is not valid: ", error.what());
  }
  return config;
}

Json one_or_list(const std::vector<std::int32_t>& ids) {
  if (ids.empty()) return nullptr;
  return ids.size() == 1 ? Json(ids.front()) : Json::array(ids);
}

}  // namespace

ModelConfig ModelConfig::from_json(std::string_view text) {
  return parse_config(text, "config.json");
}

std::string ModelConfig::to_json(DType dtype) const {
  const Json json = Json::object({
      {"model_type", architecture},
      {"architectures", Json::array({"GPT2LMHeadModel"})},
      {"n_layer", layers},
      {"n_head", heads},
      {"n_embd", width},
      {"n_inner", hidden > 0 ? Json(hidden) : Json()},
      {"n_positions", context},
      {"vocab_size", vocabulary},
      {"activation_function", "gelu_new"},
      {"layer_norm_epsilon", norm_epsilon},
      {"tie_word_embeddings", tied_head},
      {"bos_token_id", bos_id >= 0 ? Json(bos_id) : Json()},
      {"eos_token_id", one_or_list(eos_ids)},
      {"torch_dtype", dtype == DType::F16 ? "float16" : "float32"},
  });
  return json.dump(2) + '\n';
}

void models::write_config(const Path& folder, const ModelConfig& config, DType dtype) {
  write_file(folder / "config.json", config.to_json(dtype));
}

ModelConfig models::read_config(const Path& folder) {
  if (!is_folder(folder)) {
    fail(ErrorKind::InvalidFile, folder,
         " is not a folder; name the folder that holds config.json and model.safetensors.");
  }
  const Path path = folder / "config.json";
  if (!is_file(path)) {
    fail(ErrorKind::Io, folder, " has no config.json; name the folder of a Hugging Face model.");
  }
  ModelConfig config = parse_config(read_text(path), path.string());

  const Path generation = folder / "generation_config.json";
  if (!is_file(generation)) return config;
  const Json json = Json::parse(read_text(generation), generation.string());
  for (const std::int32_t id : token_ids(json, "eos_token_id", config.vocabulary)) {
    if (std::ranges::count(config.eos_ids, id) == 0) config.eos_ids.push_back(id);
  }
  return config;
}

}  // namespace weft
