// SmolLM3: a Llama in which every fourth layer has no RoPE.

#include <algorithm>

#include "models/config_file.h"
#include "models/families/list.h"
#include "models/limits.h"
#include "models/standard_family.h"
#include "models/windows.h"

namespace weft::models {
namespace {

constexpr std::int64_t kPeriod = 4;
/// In spite of its name, this list has 1 for a layer with RoPE.
constexpr std::string_view kTurning = "no_rope_layers";

class SmolLm3 final : public StandardFamily {
 public:
  SmolLm3()
      : StandardFamily(
            {.name = "smollm3",
             .model_types = {"smollm3"},
             .class_name = "SmolLM3ForCausalLM",
             .gguf_name = "smollm3"},
            {.defaults =
                 R"({"num_key_value_heads": 4, "rope_theta": 2e6, "tie_word_embeddings": true})",
             .has_optional_bias = true,
             .gguf_pairs_neighbours = true}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    require_supported(json, source, "use_sliding_window", {false});
    ModelConfig config = StandardFamily::from_json(json, source);
    set(config, kTurning,
        Json::array(
            json.get(kTurning, periodic(config, json.get("no_rope_layer_interval", kPeriod)))));
    return config;
  }

  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    ModelConfig config = StandardFamily::from_gguf(keys);
    const std::vector<std::int64_t> listed =
        keys.per_layer("attention.rope_pattern", config.layers);
    if (!listed.empty()) set(config, kTurning, Json::array(listed));
    return config;
  }

  // llama.cpp takes the pattern for granted.
  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    if (turning_layers(config) != periodic(config, kPeriod))
      refuse_to_write(concat("these ", kTurning));
    StandardFamily::to_gguf(config, header);
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    const std::vector<std::int64_t> turns = turning_layers(config);
    require(std::ssize(turns) >= config.layers, "A model of ", config.layers,
            " layers needs as many ", kTurning, '.');
    Blueprint network = StandardFamily::blueprint(config);
    for (std::int64_t i = 0; i < config.layers; ++i) {
      if (turns[i] == 0) network.layers[i].attention().rotary.reset();
    }
    return network;
  }

 private:
  static std::vector<std::int64_t> periodic(const ModelConfig& config, std::int64_t period) {
    std::vector<std::int64_t> turns(std::clamp<std::int64_t>(config.layers, 0, limits::kLayers));
    for (std::int64_t i = 0; i < std::ssize(turns); ++i)
      turns[i] = all_but_every(period)(i) ? 1 : 0;
    return turns;
  }

  [[nodiscard]] std::vector<std::int64_t> turning_layers(const ModelConfig& config) const {
    return settings_of(config).get(kTurning, periodic(config, kPeriod));
  }
};

}  // namespace

void add_smollm3(Families& all) { all.push_back(std::make_unique<SmolLm3>()); }

}  // namespace weft::models
