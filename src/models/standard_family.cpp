#include "models/standard_family.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "models/config_file.h"
#include "models/limits.h"
#include "models/rope_settings.h"
#include "models/windows.h"

namespace weft::models {
namespace {

/// A size that only repeats its default is dropped, so that equal models have equal configs.
void drop_usual_sizes(ModelConfig& config) {
  if (config.kv_heads == config.heads) config.kv_heads = 0;
  if (config.heads > 0 && config.width % config.heads == 0 &&
      config.head_size == config.width / config.heads) {
    config.head_size = 0;
  }
}

/// The first that is not 0 of a size which a file may give for each layer. If the others differ,
/// and the family does not know why, the shapes of their tensors give that away.
std::int64_t first_size(const GgufKeys& keys, std::string_view name) {
  for (const std::int64_t size : keys.per_layer(name, keys.needed_integer("block_count"))) {
    if (size != 0) return size;
  }
  return 0;
}

}  // namespace

bool has_key(const Json& json, std::string_view key) {
  return std::ranges::count(json.members(), key, &Json::key) > 0;
}

bool StandardFamily::has_setting(std::string_view key) const {
  return std::ranges::count(facts().settings, key, &Setting::key) > 0;
}

Json StandardFamily::with_defaults(Json json) const {
  const Json defaults = Json::parse(traits_.defaults, "the defaults");
  for (const Json& usual : defaults.members()) {
    if (!has_key(json, usual.key())) json.add(usual.key(), usual);
  }
  return json;
}

ModelConfig StandardFamily::from_json(Json json, const std::string& source) const {
  json = with_defaults(std::move(json));
  if (traits_.uses_gelu) {
    require_supported(json, source, "hidden_activation", {"gelu_pytorch_tanh"});
  } else {
    require_supported(json, source, "hidden_act", {"silu", "swish"});
  }
  require_supported(json, source, "mlp_bias", {false});
  require_supported(json, source, "rope_interleaved", {false});
  require_supported(json, source, "per_layer_config", {Json::object()});
  require_supported(json, source, "quantization_config", {nullptr});
  const Json rope = rope_settings_in(json);
  if (const Json* share = rope.find(kRotaryShare)) json.set(kRotaryShare, *share);
  if (!has_setting(kRotaryShare)) require_supported(json, source, kRotaryShare, {1});

  ModelConfig config{
      .architecture = std::string(facts().name),
      .layers = json.get<std::int64_t>("num_hidden_layers"),
      .heads = json.get<std::int64_t>("num_attention_heads"),
      .width = json.get<std::int64_t>("hidden_size"),
      .hidden = json.get<std::int64_t>("intermediate_size"),
      .context = json.get<std::int64_t>("max_position_embeddings"),
      .vocabulary = json.get<std::int64_t>("vocab_size"),
      .norm_epsilon = json.get("rms_norm_eps", 1e-6F),
      .tied_head = json.get("tie_word_embeddings", false),
      .kv_heads = json.get<std::int64_t>("num_key_value_heads", 0),
      .head_size = json.get<std::int64_t>("head_dim", 0),
      .attention_bias = traits_.has_optional_bias && json.get("attention_bias", false),
      .zero_init_outputs = json.get("zero_init_outputs", false)};
  config.rope = rope_from_json(json, source, config.context);
  read_settings(json, config);
  drop_usual_sizes(config);
  return config;
}

Json StandardFamily::to_json(const ModelConfig& config) const {
  Json json = Json::object({
      {"num_hidden_layers", config.layers},
      {"num_attention_heads", config.heads},
      {"num_key_value_heads", config.kv_head_count()},
      {"hidden_size", config.width},
      {"head_dim", config.head_width()},
      {"intermediate_size", config.mlp_width()},
      {"max_position_embeddings", config.context},
      {traits_.uses_gelu ? "hidden_activation" : "hidden_act",
       traits_.uses_gelu ? "gelu_pytorch_tanh" : "silu"},
      {"rms_norm_eps", config.norm_epsilon},
      {"attention_bias", config.attention_bias},
      {"rope_theta", config.rope.theta},
      {"rope_scaling", rope_to_json(config.rope, rotary_size(config), config.context)},
      // Some families' default would lie outside a smaller vocabulary.
      {"pad_token_id", Json()},
  });
  // Weft's own key, which transformers keeps and ignores.
  if (config.zero_init_outputs) json.set("zero_init_outputs", true);
  if (traits_.has_windows)
    json.set("sliding_window", config.window > 0 ? Json(config.window) : Json());
  const Json settings = settings_of(config);
  for (const Json& setting : settings.members()) json.set(setting.key(), setting);
  return json;
}

ModelConfig StandardFamily::from_gguf(const GgufKeys& keys) const {
  ModelConfig config{
      .architecture = std::string(facts().name),
      .layers = keys.needed_integer("block_count"),
      .heads = keys.needed_integer("attention.head_count"),
      .width = keys.needed_integer("embedding_length"),
      .hidden = first_size(keys, "feed_forward_length"),
      .context = keys.needed_integer("context_length"),
      .norm_epsilon = static_cast<float>(keys.needed_number("attention.layer_norm_rms_epsilon")),
      .kv_heads = first_size(keys, "attention.head_count_kv"),
      .head_size = keys.integer("attention.key_length").value_or(0),
      .attention_bias = std::ranges::any_of(keys.file().tensors(), [](const StoredTensor& tensor) {
        return tensor.name.ends_with(".attn_output.bias");
      })};
  const auto has_gguf_key = [&](std::string_view key) {
    return std::ranges::count(facts().settings, key, &Setting::gguf_key) > 0;
  };
  if (!has_gguf_key("expert_count")) keys.require_only("expert_count", 0);
  read_settings(keys, config);

  const std::int64_t head_size = config.head_width();
  keys.require_only("attention.value_length", head_size);
  if (!has_setting(kRotaryShare)) keys.require_only("rope.dimension_count", head_size);
  const std::int64_t turned = keys.integer("rope.dimension_count").value_or(head_size);
  if (has_setting(kRotaryShare) && head_size > 0) {
    set(config, kRotaryShare, static_cast<double>(turned) / static_cast<double>(head_size));
  }
  config.rope = rope_from_gguf(keys, config.context, turned);
  return config;
}

void StandardFamily::to_gguf(const ModelConfig& config, GgufHeader& header) const {
  header.set_number("attention.layer_norm_rms_epsilon", static_cast<double>(config.norm_epsilon));
  header.set_integer("attention.head_count_kv", config.kv_head_count());
  header.set_integer("attention.key_length", config.head_width());
  header.set_integer("attention.value_length", config.head_width());
  rope_to_gguf(config.rope, rotary_size(config), header);
  write_settings(config, header);
}

void StandardFamily::validate(const ModelConfig& config) const {
  require(config.kv_heads >= 0 && config.heads % config.kv_head_count() == 0, "A model's ",
          config.heads, " heads must be a multiple of its ", config.kv_heads,
          " heads of keys and values.");
  require_size("head size", config.head_size != 0 ? config.head_size : config.head_width(),
               limits::kHeadSize);
  validate_windows(config);
  // Beyond these, transformers would read another model from the config.
  require(traits_.has_windows || config.window == 0, "A ", facts().name,
          " model has no window; use the architecture mistral.");
  require(traits_.has_optional_bias || !config.attention_bias, "A ", facts().name,
          " model has no bias on its attention's output; use llama or qwen3.");
  const Json settings = settings_of(config);
  for (const Setting& setting : facts().settings) {
    if (std::holds_alternative<bool>(setting.usual)) continue;
    require_within(setting.key, settings.get<double>(setting.key), 0, limits::kSetting);
  }
  validate_rope(config.rope, rotary_size(config));
  // The layers check their own sizes.
  std::ignore = build(config, nn::Parameters::without_values(), false);
}

std::int64_t StandardFamily::rotary_size(const ModelConfig& config) const {
  const double share =
      has_setting(kRotaryShare) ? settings_of(config).get<double>(kRotaryShare) : 1;
  require_within(kRotaryShare, share, 0, 1);
  return static_cast<std::int64_t>((static_cast<double>(config.head_width()) * share) + 1e-9);
}

Blueprint StandardFamily::blueprint(const ModelConfig& config) const {
  Blueprint network{
      .rotaries = {{config.rope.frequencies(rotary_size(config)), config.rope.magnitude()}}};
  for (std::int64_t layer = 0; layer < config.layers; ++layer) {
    network.layers.push_back({AttentionSpec{.heads = config.heads,
                                            .kv_heads = config.kv_head_count(),
                                            .head_size = config.head_width(),
                                            .window = window_of(config, layer),
                                            .has_qkv_bias = config.attention_bias,
                                            .has_output_bias = config.attention_bias},
                              MlpSpec{config.mlp_width(), traits_.uses_gelu ? geglu : swiglu}});
  }
  return network;
}

std::unique_ptr<Architecture> StandardFamily::build(const ModelConfig& config,
                                                    const nn::Parameters& parameters,
                                                    bool for_training) const {
  return std::make_unique<Transformer>(config, parameters, for_training, blueprint(config));
}

std::vector<Placement> StandardFamily::placements(const ModelConfig& config,
                                                  const nn::ParameterSpec& spec,
                                                  FileFormat format) const {
  std::vector<Placement> all = Family::placements(config, spec, format);
  const std::string_view own = locate(spec.name).second;
  if (format == FileFormat::Gguf && traits_.gguf_pairs_neighbours &&
      (own.starts_with("self_attn.q_proj.") || own.starts_with("self_attn.k_proj."))) {
    return {all[0].dealt(2, 1, 0, config.head_width())};
  }
  return all;
}

bool StandardFamily::may_skip(const ModelConfig& /*config*/, std::string_view tensor) const {
  // Parts that lie beside the language model, and that its logits do not depend on. They see
  // images, hear sound, draft later tokens, or give reinforcement learning its values.
  constexpr auto kOtherParts = std::to_array<std::string_view>(
      {"vision_tower.", "vision_model.", "visual.", "embed_vision.", "multi_modal_projector.",
       "mm_projector.", "audio_tower.", "embed_audio.", "mtp.", "mtp_layers.", "medusa_head.",
       "v_head."});
  // Older versions of transformers stored the tables that follow from RoPE's settings.
  constexpr auto kTables = std::to_array<std::string_view>(
      {"rotary_emb.inv_freq", "rotary_emb.cos_cached", "rotary_emb.sin_cached", kGgufRopeDivisors});
  if (tensor.starts_with("model.")) tensor.remove_prefix(tensor.find('.') + 1);
  return std::ranges::any_of(kOtherParts, [&](auto part) { return tensor.starts_with(part); }) ||
         std::ranges::any_of(kTables, [&](auto table) { return tensor.ends_with(table); });
}

}  // namespace weft::models
