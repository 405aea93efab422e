#include "models/llama_config.h"

#include <algorithm>

#include "base/fail.h"
#include "models/config_file.h"

namespace weft::models {
namespace {

using Scaling = RopeConfig::Scaling;

// The entries of "layer_types".
constexpr std::string_view kFull = "full_attention";
constexpr std::string_view kSliding = "sliding_attention";

/// For a setting whose default in transformers differs from what null means, which is 0 here.
std::int64_t size_unless_absent(const Json& json, std::string_view key, std::int64_t absent) {
  const bool is_there = std::ranges::count(json.members(), key, &Json::key) > 0;
  return is_there ? json.get<std::int64_t>(key, 0) : absent;
}

void read_yarn(const Json& settings, const std::string& source, RopeConfig& rope) {
  require_supported(settings, source, "mscale_all_dim", {nullptr, 0});
  rope.beta_fast = settings.get("beta_fast", rope.beta_fast);
  rope.beta_slow = settings.get("beta_slow", rope.beta_slow);
  rope.truncate = settings.get("truncate", rope.truncate);
  rope.attention_factor = settings.get("attention_factor", 0.0);
}

/// Whether this is LongRoPE with one list of divisors for all lengths, as `rope_to_json` writes.
bool has_fixed_divisors(const Json& settings, std::string_view type) {
  return type == "longrope" && settings.find("attention_factor") &&
         settings.at("short_factor") == settings.at("long_factor");
}

RopeConfig rope_from_json(const Json& json, const std::string& source, std::int64_t context) {
  RopeConfig rope;
  rope.theta = json.get("rope_theta", rope.theta);
  const Json* found = json.find("rope_scaling");
  if (!found || found->members().empty()) found = json.find("rope_parameters");
  if (!found) return rope;

  const Json& settings = *found;
  require_supported(settings, source, "partial_rotary_factor", {1});
  // Settings for each kind of layer would lie under these names.
  for (const auto kind : {kFull, kSliding}) require_supported(settings, source, kind, {nullptr});
  rope.theta = settings.get("rope_theta", rope.theta);
  const std::string_view key = settings.find("rope_type") ? "rope_type" : "type";
  const auto type = settings.get<std::string>(key, "default");
  if (has_fixed_divisors(settings, type)) {
    rope.divisors = settings.get<std::vector<float>>("short_factor");
    rope.attention_factor = settings.get<double>("attention_factor");
    return rope;
  }
  require_supported(settings, source, key, {"default", "linear", "llama3", "yarn"});
  if (type == "default") return rope;

  rope.scaling = type == "linear" ? Scaling::Linear
                 : type == "yarn" ? Scaling::Yarn
                                  : Scaling::Llama3;
  rope.factor = settings.get<double>("factor");
  if (rope.scaling == Scaling::Linear) return rope;
  // transformers lets the value beside the RoPE settings override the one among them.
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  rope.original_context = json.get(kOriginal, settings.get(kOriginal, context));
  if (rope.scaling == Scaling::Yarn) {
    read_yarn(settings, source, rope);
  } else {
    rope.low_frequency_factor = settings.get<double>("low_freq_factor");
    rope.high_frequency_factor = settings.get<double>("high_freq_factor");
  }
  return rope;
}

/// transformers has no name for plain divisors, but its LongRoPE holds any frequencies.
Json as_long_rope(const ModelConfig& config) {
  std::vector<double> divisors = RopeConfig{config.rope.theta}.frequencies(config.head_width());
  const std::vector<double> scaled = config.rope.frequencies(config.head_width());
  for (std::size_t i = 0; i < scaled.size(); ++i) divisors[i] /= scaled[i];
  return Json::object({{"rope_type", "longrope"},
                       {"factor", 1.0},
                       {"attention_factor", config.rope.magnitude()},
                       {"original_max_position_embeddings", config.context},
                       {"short_factor", Json::array(divisors)},
                       {"long_factor", Json::array(divisors)}});
}

Json rope_to_json(const ModelConfig& config) {
  const RopeConfig& rope = config.rope;
  if (!rope.divisors.empty() || (rope.scaling != Scaling::Yarn && rope.magnitude() != 1)) {
    return as_long_rope(config);
  }
  if (rope.scaling == Scaling::None) return nullptr;
  Json json = Json::object({{"rope_type", "linear"}, {"factor", rope.factor}});
  if (rope.scaling == Scaling::Linear) return json;
  json.set("original_max_position_embeddings", rope.original_context);
  if (rope.scaling == Scaling::Llama3) {
    return json.set("rope_type", "llama3")
        .set("low_freq_factor", rope.low_frequency_factor)
        .set("high_freq_factor", rope.high_frequency_factor);
  }
  if (rope.attention_factor > 0) json.set("attention_factor", rope.attention_factor);
  return json.set("rope_type", "yarn")
      .set("beta_fast", rope.beta_fast)
      .set("beta_slow", rope.beta_slow)
      .set("truncate", rope.truncate);
}

/// Mistral's window holds in every layer, and Qwen's from some layer on.
void read_window(const Json& json, ModelConfig& config) {
  const bool is_mistral = config.architecture == "mistral";
  if (!is_mistral && !json.get("use_sliding_window", false)) return;
  config.window = size_unless_absent(json, "sliding_window", 4096);
  if (!is_mistral) config.first_windowed_layer = json.get<std::int64_t>("max_window_layers", 28);
}

/// A list of each layer's kind overrides the family's rule for where the window holds.
void read_layer_types(const Json& types, const std::string& source, ModelConfig& config) {
  const auto kinds = types.as<std::vector<std::string_view>>();
  if (std::ssize(kinds) != config.layers)
    types.reject(concat("a list of ", config.layers, " kinds"));
  if (std::ranges::count(kinds, kFull) + std::ranges::count(kinds, kSliding) != config.layers) {
    fail(ErrorKind::Unsupported, source, " has a kind of layer in \"layer_types\" that Weft does ",
         "not support; use a model with only ", kFull, " and ", kSliding, '.');
  }
  if (config.window == 0) return;
  config.first_windowed_layer = std::ranges::find(kinds, kSliding) - kinds.begin();
  for (std::int64_t layer = config.first_windowed_layer; layer < config.layers; ++layer) {
    if (kinds[layer] == kFull) config.unwindowed_layers.push_back(layer);
  }
}

Json layer_types(const ModelConfig& config) {
  Json kinds = Json::array();
  for (std::int64_t layer = 0; layer < config.layers; ++layer) {
    kinds.push(window_of(config, layer) > 0 ? kSliding : kFull);
  }
  return kinds;
}

std::string_view class_name(std::string_view architecture) {
  if (architecture == "mistral") return "MistralForCausalLM";
  if (architecture == "qwen2") return "Qwen2ForCausalLM";
  return architecture == "qwen3" ? "Qwen3ForCausalLM" : "LlamaForCausalLM";
}

}  // namespace

std::int64_t window_of(const ModelConfig& config, std::int64_t layer) {
  const bool sees_all = layer < config.first_windowed_layer ||
                        std::ranges::count(config.unwindowed_layers, layer) > 0;
  return sees_all ? 0 : config.window;
}

ModelConfig llama_from_json(const Json& json, const std::string& source) {
  require_supported(json, source, "hidden_act", {"silu", "swish"});
  require_supported(json, source, "mlp_bias", {false});
  require_supported(json, source, "partial_rotary_factor", {1});
  require_supported(json, source, "rope_interleaved", {false});

  // Ministral is transformers' name for a Mistral that has "layer_types".
  auto type = json.get<std::string>("model_type");
  if (type == "ministral") type = "mistral";
  ModelConfig config{
      .architecture = type,
      .layers = json.get<std::int64_t>("num_hidden_layers"),
      .heads = json.get<std::int64_t>("num_attention_heads"),
      .width = json.get<std::int64_t>("hidden_size"),
      .hidden = json.get<std::int64_t>("intermediate_size"),
      .context = json.get<std::int64_t>("max_position_embeddings"),
      .vocabulary = json.get<std::int64_t>("vocab_size"),
      .norm_epsilon = json.get("rms_norm_eps", 1e-6F),
      .tied_head = json.get("tie_word_embeddings", false),
      .kv_heads = json.get<std::int64_t>("num_key_value_heads", 0),
      .head_size = size_unless_absent(json, "head_dim", type == "qwen3" ? 128 : 0),
      .attention_bias = (type == "llama" || type == "qwen3") && json.get("attention_bias", false)};
  config.rope = rope_from_json(json, source, config.context);
  config.zero_init_outputs = json.get("zero_init_outputs", false);
  if (type != "llama") {
    read_window(json, config);
    if (const Json* types = json.find("layer_types")) read_layer_types(*types, source, config);
  }
  // A size that only repeats its default is dropped, so that equal models have equal configs.
  if (config.kv_heads == config.heads) config.kv_heads = 0;
  if (config.heads > 0 && config.width % config.heads == 0 &&
      config.head_size == config.width / config.heads) {
    config.head_size = 0;
  }
  return config;
}

Json llama_to_json(const ModelConfig& config) {
  Json json = Json::object({
      {"model_type", config.architecture},
      {"architectures", Json::array({class_name(config.architecture)})},
      {"num_hidden_layers", config.layers},
      {"num_attention_heads", config.heads},
      {"num_key_value_heads", config.kv_head_count()},
      {"hidden_size", config.width},
      {"head_dim", config.head_width()},
      {"intermediate_size", config.mlp_width()},
      {"max_position_embeddings", config.context},
      {"hidden_act", "silu"},
      {"rms_norm_eps", config.norm_epsilon},
      {"attention_bias", config.attention_bias},
      {"rope_theta", config.rope.theta},
      {"rope_scaling", rope_to_json(config)},
  });
  // Weft's own key, which transformers keeps and ignores.
  if (config.zero_init_outputs) json.set("zero_init_outputs", true);
  if (config.architecture == "llama") return json;
  json.set("sliding_window", config.window > 0 ? Json(config.window) : Json());
  const bool is_mistral = config.architecture == "mistral";
  if (!config.unwindowed_layers.empty() || (is_mistral && config.first_windowed_layer > 0)) {
    json.set("layer_types", layer_types(config));
  }
  if (is_mistral) return json;
  return json.set("use_sliding_window", config.window > 0)
      .set("max_window_layers", config.first_windowed_layer);
}

}  // namespace weft::models
