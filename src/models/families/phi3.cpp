// Phi-3 and Phi-4: a Llama whose matrices are fused. Those with a long context use "LongRoPE" (Ding
// et al., 2024), which has one list of divisors up to the original context and another beyond it.

#include <cmath>

#include "models/config_file.h"
#include "models/families/list.h"
#include "models/limits.h"
#include "models/rope_settings.h"
#include "models/standard_family.h"

namespace weft::models {
namespace {

constexpr std::string_view kOriginal = "original_max_position_embeddings";
constexpr std::string_view kLong = "long_factor";
constexpr const char* kGgufShort = "rope_factors_short.weight";
constexpr const char* kGgufLong = "rope_factors_long.weight";

/// The config's `rope` has the short divisors, and its settings the long ones.
class Phi3 final : public StandardFamily {
 public:
  Phi3()
      : StandardFamily(
            {.name = "phi3",
             .model_types = {"phi3"},
             .class_name = "Phi3ForCausalLM",
             .gguf_name = "phi3",
             .settings = {{kRotaryShare, 1.0},
                          {kOriginal, 4096, "rope.scaling.original_context_length"}},
             .roles = {{"self_attn.qkv_proj", "attn_qkv"}, {"mlp.gate_up_proj", "ffn_up"}}},
            {.defaults = R"({"rms_norm_eps": 1e-5})", .has_windows = true}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    const Json rope = rope_settings_in(json);
    const std::string_view key = rope.find("rope_type") ? "rope_type" : "type";
    // "su" and "yarn" are what early configs of this family called it.
    require_supported(rope, source, key, {"default", "longrope", "su", "yarn"});
    set_rope_settings(json, Json(rope).set(key, "default"));
    ModelConfig config = StandardFamily::from_json(json, source);
    config.window = json.get<std::int64_t>("sliding_window", 0);
    if (rope.get<std::string>(key, "default") == "default") return config;

    const auto original = settings_of(config).get<double>(kOriginal);
    const double stretch = rope.get("factor", static_cast<double>(config.context) / original);
    config.rope.attention_factor =
        rope.get("attention_factor",
                 stretch > 1 ? std::sqrt(1 + (std::log(stretch) / std::log(original))) : 1);
    config.rope.divisors = rope.get<std::vector<float>>("short_factor");
    set(config, kLong, Json::array(rope.get<std::vector<float>>(kLong)));
    return config;
  }

  [[nodiscard]] Json to_json(const ModelConfig& config) const override {
    Json json = StandardFamily::to_json(config);
    if (!json.find(kLong)) return json;
    return json.set("rope_scaling",
                    Json::object({{"rope_type", "longrope"},
                                  {"attention_factor", config.rope.magnitude()},
                                  {"short_factor", Json::array(config.rope.divisors)},
                                  {kLong, json.at(kLong)}}));
  }

  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    ModelConfig config = StandardFamily::from_gguf(keys);
    config.window = keys.integer("attention.sliding_window").value_or(0);
    if (const std::vector<float> divisors = keys.table(kGgufLong); !divisors.empty()) {
      config.rope.divisors = keys.table(kGgufShort);
      set(config, kLong, Json::array(divisors));
    }
    return config;
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    StandardFamily::to_gguf(config, header);
    header.set_integer("attention.sliding_window", config.window);
    if (const std::vector<float> divisors = long_divisors(config); !divisors.empty()) {
      header.tables = {{kGgufShort, config.rope.divisors}, {kGgufLong, divisors}};
    }
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    require(config.first_windowed_layer == 0 && config.unwindowed_layers.empty() &&
                config.rope.scaling == RopeConfig::Scaling::None,
            "A phi3 has the same window in all layers, and no scaling of RoPE but LongRoPE.");
    Blueprint network = StandardFamily::blueprint(config);
    for (LayerSpec& layer : network.layers)
      layer.attention().is_fused = layer.mlp().is_fused = true;
    RopeConfig stretched = config.rope;
    stretched.divisors = long_divisors(config);
    require(stretched.divisors.size() == config.rope.divisors.size(),
            "LongRoPE needs as many long factors as short ones.");
    if (stretched.divisors.empty()) return network;
    validate_rope(stretched, rotary_size(config));
    network.rotaries[0].long_frequencies = stretched.frequencies(rotary_size(config));
    network.short_context = settings_of(config).get<std::int64_t>(kOriginal);
    require_size("original context", network.short_context, limits::kContext);
    return network;
  }

  [[nodiscard]] bool may_skip(const ModelConfig& config, std::string_view tensor) const override {
    if (tensor == kGgufShort || tensor == kGgufLong) return !config.rope.divisors.empty();
    return StandardFamily::may_skip(config, tensor);
  }

 private:
  [[nodiscard]] std::vector<float> long_divisors(const ModelConfig& config) const {
    return settings_of(config).get(kLong, std::vector<float>());
  }
};

}  // namespace

void add_phi3(Families& all) { all.push_back(std::make_unique<Phi3>()); }

}  // namespace weft::models
