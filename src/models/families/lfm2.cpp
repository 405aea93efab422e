// Liquid's LFM2, in which most blocks mix tokens by a gated convolution over three, and a few
// attend.

#include <algorithm>

#include "base/arithmetic.h"
#include "models/config_file.h"
#include "models/families/list.h"
#include "models/limits.h"
#include "models/standard_family.h"
#include "models/windows.h"

namespace weft::models {
namespace {

constexpr std::string_view kConvolution = "conv";
constexpr std::string_view kTaps = "conv_L_cache";

/// The config gives the width that a plain MLP of the same size would have.
std::int64_t mlp_width_in(const Json& json) {
  const std::int64_t plain =
      json.get<std::int32_t>(json.find("block_ff_dim") ? "block_ff_dim" : "intermediate_size");
  if (!json.get("block_auto_adjust_ff_dim", true)) return plain;
  const std::int64_t gated = 2 * plain / 3;
  const std::string_view key = "block_ffn_dim_multiplier";
  if (has_key(json, key) && !json.find(key)) return gated;
  const double scaled =
      std::clamp(json.get(key, 1.0) * static_cast<double>(gated), 1.0, limits::kSetting);
  return round_up<std::int64_t>(static_cast<std::int64_t>(scaled),
                                std::max(json.get("block_multiple_of", 256), 1));
}

class Lfm2 final : public StandardFamily {
 public:
  Lfm2()
      : StandardFamily({.name = "lfm2",
                        .model_types = {"lfm2"},
                        .wrapper = "lfm2_vl",
                        .class_name = "Lfm2ForCausalLM",
                        .gguf_name = "lfm2",
                        .settings = {{kTaps, 3, "shortconv.l_cache"}},
                        .roles = {{"model.embedding_norm", "token_embd_norm"},
                                  {"operator_norm", "attn_norm"},
                                  {"ffn_norm", "ffn_norm"},
                                  {"self_attn.q_layernorm", "attn_q_norm"},
                                  {"self_attn.k_layernorm", "attn_k_norm"},
                                  {"self_attn.out_proj", "attn_output"},
                                  {"conv.conv", "shortconv.conv"},
                                  {"conv.in_proj", "shortconv.in_proj"},
                                  {"conv.out_proj", "shortconv.out_proj"},
                                  {"feed_forward.w1", "ffn_gate"},
                                  {"feed_forward.w3", "ffn_up"},
                                  {"feed_forward.w2", "ffn_down"}}},
                       {.defaults = R"({"num_key_value_heads": 8, "rope_theta": 1e6})"}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    require_supported(json, source, "conv_bias", {false});
    json.set("intermediate_size", mlp_width_in(json))
        .set("rms_norm_eps", json.get("norm_eps", 1e-5F))
        .set("tie_word_embeddings",
             json.get("tie_embedding", json.get("tie_word_embeddings", true)));
    ModelConfig config = StandardFamily::from_json(json, source);
    const Json* listed = json.find("full_attn_idxs");
    const auto is_unlisted = [&](std::int64_t layer) {
      return listed && std::ranges::count(listed->items(), Json(layer)) == 0;
    };
    set_convolutions(config,
                     layers_of_kind(json, source, config.layers, kConvolution, is_unlisted));
    return config;
  }

  [[nodiscard]] Json to_json(const ModelConfig& config) const override {
    return StandardFamily::to_json(config)
        .set("norm_eps", config.norm_epsilon)
        .set("block_auto_adjust_ff_dim", false);
  }

  // In GGUF, a block with a convolution is one without heads of keys.
  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    keys.require_only("attention.sliding_window", 0);
    ModelConfig config = StandardFamily::from_gguf(keys);
    const std::vector<std::int64_t> kv_heads =
        keys.per_layer("attention.head_count_kv", config.layers);
    set_convolutions(config,
                     [&](std::int64_t layer) { return !kv_heads.empty() && kv_heads[layer] == 0; });
    return config;
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    StandardFamily::to_gguf(config, header);
    const LayerTest convolves = convolutions(config);
    header.set_per_layer("attention.head_count_kv", config.layers, [&](std::int64_t layer) {
      return convolves(layer) ? 0 : config.kv_head_count();
    });
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    Blueprint network = StandardFamily::blueprint(config);
    network.mixer_norms = {"operator_norm"};
    network.feed_forward_norms = {"ffn_norm"};
    network.final_norm = "model.embedding_norm";
    const LayerTest convolves = convolutions(config);
    const GatedConvolutionSpec convolution{settings_of(config).get<std::int64_t>(kTaps)};
    for (std::int64_t i = 0; i < config.layers; ++i) {
      LayerSpec& layer = network.layers[i];
      layer.attention().normalizes_heads = true;
      layer.attention().head_norm_name = "layernorm";
      layer.attention().output_name = "out_proj";
      if (convolves(i)) layer.mixer = convolution;
      layer.mlp().scope = "feed_forward";
      layer.mlp().names = {"w1", "w3", "w2"};
    }
    return network;
  }

 private:
  static void set_convolutions(ModelConfig& config, const LayerTest& convolves) {
    set(config, "layer_types", layer_types(config.layers, kConvolution, convolves));
  }

  [[nodiscard]] LayerTest convolutions(const ModelConfig& config) const {
    return layers_of_kind(settings_of(config), "The config", config.layers, kConvolution,
                          [](std::int64_t) { return false; });
  }
};

}  // namespace

void add_lfm2(Families& all) { all.push_back(std::make_unique<Lfm2>()); }

}  // namespace weft::models
