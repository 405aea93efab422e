#pragma once

// What Gemma 3 and 4 share. Five blocks in six see only a window, with a RoPE of their own, and
// every layer has a norm after it as well as before.

#include <cmath>
#include <utility>

#include "models/config_file.h"
#include "models/rope_settings.h"
#include "models/standard_family.h"
#include "models/windows.h"

namespace weft::models {

/// The config's `rope` is that of the layers without a window.
class Gemma : public StandardFamily {
 public:
  Gemma(Facts facts, std::string_view defaults)
      : StandardFamily(with_shared_parts(std::move(facts)), {.defaults = defaults,
                                                             .has_windows = true,
                                                             .has_optional_bias = true,
                                                             .uses_gelu = true}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    require_supported(json, source, "attn_logit_softcapping", {nullptr});
    require_supported(json, source, "use_bidirectional_attention", {false, "vision"});
    const Json both = rope_settings_in(json);
    if (const Json* local = both.find(kSlidingAttention)) {
      require_supported(*local, source, "rope_type", {"default"});
      json.set(kLocalTheta, local->get("rope_theta", 1e4));
    }
    if (const Json* global = both.find(kFullAttention)) set_rope_settings(json, *global);
    ModelConfig config = StandardFamily::from_json(json, source);
    const std::int64_t period = json.get("sliding_window_pattern", kPeriod);
    set_windows(
        config, with_defaults(json).get<std::int64_t>("sliding_window", 0),
        layers_of_kind(json, source, config.layers, kSlidingAttention, all_but_every(period)));
    return config;
  }

  [[nodiscard]] Json to_json(const ModelConfig& config) const override {
    Json json = StandardFamily::to_json(config);
    if (json.get<double>(kCap) == 0) json.set(kCap, nullptr);
    return json.set("layer_types", window_types(config));
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    const Json settings = settings_of(config);
    const RopeConfig local{.theta = settings.get<double>(kLocalTheta)};
    validate_rope(local, config.head_width());
    Blueprint network = StandardFamily::blueprint(config);
    network.rotaries.push_back({local.frequencies(config.head_width())});
    network.mixer_norms.after = "post_attention_layernorm";
    network.feed_forward_norms = {"pre_feedforward_layernorm", "post_feedforward_layernorm"};
    network.embedding_scale = std::sqrt(config.width);
    network.logits.cap = settings.get<float>(kCap);
    for (LayerSpec& layer : network.layers) {
      layer.attention().normalizes_heads = true;
      layer.attention().rotary = layer.attention().window > 0 ? 1 : 0;
    }
    return network;
  }

 protected:
  static constexpr std::int64_t kPeriod = 6;
  static constexpr std::string_view kCap = "final_logit_softcapping";
  static constexpr std::string_view kLocalTheta = "rope_local_base_freq";

 private:
  static Facts with_shared_parts(Facts facts) {
    facts.settings.insert(facts.settings.end(),
                          {{kCap, 0.0, kCap}, {kLocalTheta, 1e4, "rope.freq_base_swa"}});
    facts.roles.insert(facts.roles.end(), {{"post_attention_layernorm", "post_attention_norm"},
                                           {"pre_feedforward_layernorm", "ffn_norm"},
                                           {"post_feedforward_layernorm", "post_ffw_norm"}});
    return facts;
  }
};

}  // namespace weft::models
