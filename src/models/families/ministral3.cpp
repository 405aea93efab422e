// Ministral 3: a Llama with YaRN, whose queries grow a little with each original context that lies
// before them.

#include <cmath>

#include "models/config_file.h"
#include "models/families/list.h"
#include "models/rope_settings.h"
#include "models/standard_family.h"

namespace weft::models {
namespace {

constexpr std::string_view kTemperature = "llama_4_scaling_beta";
constexpr std::string_view kGgufLogFactor = "rope.scaling.yarn_log_multiplier";

/// YaRN's factor on queries and keys, for a weight on its logarithm.
double yarn_magnitude(double stretch, double weight) {
  return stretch > 1 ? 1 + (0.1 * weight * std::log(stretch)) : 1;
}

class Ministral3 final : public StandardFamily {
 public:
  Ministral3()
      : StandardFamily(
            {.name = "ministral3",
             .model_types = {"ministral3"},
             .wrapper = "mistral3",
             .class_name = "Ministral3ForCausalLM",
             .gguf_name = "mistral3",
             .settings = {{kTemperature, 0.0, "attention.temperature_scale"}}},
            {.defaults = R"({"head_dim": 128, "num_key_value_heads": 8, "rms_norm_eps": 1e-5})",
             .gguf_pairs_neighbours = true}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    require_supported(json, source, "sliding_window", {nullptr});
    Json rope = json.find("rope_scaling") ? rope_settings_in(json) : json.at("rope_parameters");
    const double above = rope.get("mscale", 0.0);
    const double below = rope.get("mscale_all_dim", 0.0);
    if (above != 0 && below != 0 && !rope.find("attention_factor")) {
      const auto stretch = rope.get<double>("factor");
      rope.set("attention_factor", yarn_magnitude(stretch, above) / yarn_magnitude(stretch, below));
    }
    json.set(kTemperature, rope.get(kTemperature, 0.0));
    set_rope_settings(json, rope.set("mscale_all_dim", nullptr));
    return StandardFamily::from_json(std::move(json), source);
  }

  [[nodiscard]] Json to_json(const ModelConfig& config) const override {
    Json json = StandardFamily::to_json(config);
    Json rope = rope_settings_in(json);
    if (rope.members().empty())
      rope.set("rope_type", "default").set("original_max_position_embeddings", config.context);
    if (has_plain_yarn(config)) rope.set("mscale", 1.0).set("mscale_all_dim", 1.0);
    set_rope_settings(
        json, rope.set("rope_theta", config.rope.theta).set(kTemperature, json.at(kTemperature)));
    return json;
  }

  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    ModelConfig config = StandardFamily::from_gguf(keys);
    if (const double weight = keys.number(kGgufLogFactor).value_or(0); weight != 0) {
      config.rope.attention_factor =
          config.rope.magnitude() / yarn_magnitude(config.rope.factor, weight);
    }
    return config;
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    ModelConfig written = config;
    if (has_plain_yarn(config)) {
      written.rope.attention_factor = 0;
      header.set_number(kGgufLogFactor, 1);
    }
    StandardFamily::to_gguf(written, header);
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    const auto temperature = settings_of(config).get<double>(kTemperature);
    require(temperature == 0 || config.rope.original_context > 0, "A model's ", kTemperature,
            " needs an original context.");
    Blueprint network = StandardFamily::blueprint(config);
    for (LayerSpec& layer : network.layers) {
      layer.attention().temperature = temperature;
      layer.attention().temperature_period = config.rope.original_context;
    }
    return network;
  }

 private:
  /// Whether YaRN leaves the size of queries and keys alone, as it does in the published models.
  static bool has_plain_yarn(const ModelConfig& config) {
    return config.rope.scaling == RopeConfig::Scaling::Yarn && config.rope.magnitude() == 1;
  }
};

}  // namespace

void add_ministral3(Families& all) { all.push_back(std::make_unique<Ministral3>()); }

}  // namespace weft::models
