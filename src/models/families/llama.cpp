// Llama, and its relatives that change one thing each: Mistral's window, Qwen2's biases, and
// Qwen3's norms of queries and keys.

#include "models/families/list.h"
#include "models/standard_family.h"
#include "models/windows.h"

namespace weft::models {
namespace {

/// transformers takes a missing window for this one, and null for none.
std::int64_t window_in(const Json& json) {
  return has_key(json, "sliding_window") ? json.get<std::int64_t>("sliding_window", 0) : 4096;
}

/// A list of each layer's kind overrides a family's rule for where the window holds.
void read_layer_types(const Json& json, const std::string& source, ModelConfig& config) {
  if (const LayerTest listed = layers_of_kind(json, source, config.layers, kSlidingAttention, {})) {
    set_windows(config, config.window, listed);
  }
}

ModelConfig llama3(std::int64_t layers, std::int64_t width, std::int64_t hidden, bool tied_head,
                   double stretch) {
  return {.architecture = "llama",
          .layers = layers,
          .heads = 32,
          .width = width,
          .hidden = hidden,
          .context = 131072,
          .vocabulary = 128256,
          .tied_head = tied_head,
          .bos_id = 128000,
          .eos_ids = {128001},
          .kv_heads = 8,
          .rope = {.theta = 500000,
                   .scaling = RopeConfig::Scaling::Llama3,
                   .factor = stretch,
                   .original_context = 8192}};
}

class Llama final : public StandardFamily {
 public:
  Llama()
      : StandardFamily({.name = "llama",
                        .model_types = {"llama"},
                        .class_name = "LlamaForCausalLM",
                        .gguf_name = "llama"},
                       {.has_optional_bias = true, .gguf_pairs_neighbours = true}) {}

  // GGUF calls Mistral a Llama too.
  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    ModelConfig config = StandardFamily::from_gguf(keys);
    config.window = keys.integer("attention.sliding_window").value_or(0);
    if (config.window == 0) return config;
    config.architecture = "mistral";
    if (keys.has("attention.sliding_window_pattern"))
      keys.refuse("attention.sliding_window_pattern", "absent");
    return config;
  }

  [[nodiscard]] std::vector<Preset> presets() const override {
    return {
        {"smollm2-135m",
         {.architecture = "llama",
          .layers = 30,
          .heads = 9,
          .width = 576,
          .hidden = 1536,
          .context = 8192,
          .vocabulary = 49152,
          .bos_id = 0,
          .eos_ids = {0},
          .kv_heads = 3,
          .rope = {.theta = 100000}}},
        {"llama-3.2-1b", llama3(16, 2048, 8192, true, 32)},
        {"llama-3.1-8b", llama3(32, 4096, 14336, false, 8)},
    };
  }
};

/// transformers calls one with "layer_types" Ministral.
class Mistral final : public StandardFamily {
 public:
  Mistral()
      : StandardFamily({.name = "mistral",
                        .model_types = {"mistral", "ministral"},
                        .wrapper = "mistral3",
                        .class_name = "MistralForCausalLM",
                        .gguf_name = "llama"},
                       {.has_windows = true, .gguf_pairs_neighbours = true}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    ModelConfig config = StandardFamily::from_json(json, source);
    config.window = window_in(json);
    read_layer_types(json, source, config);
    return config;
  }

  [[nodiscard]] Json to_json(const ModelConfig& config) const override {
    Json json = StandardFamily::to_json(config);
    return is_uniform(config) ? json : json.set("layer_types", window_types(config));
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    StandardFamily::to_gguf(config, header);
    if (!is_uniform(config)) return require_no_windows(config);
    if (config.window > 0) header.set_integer("attention.sliding_window", config.window);
  }

 private:
  static bool is_uniform(const ModelConfig& config) {
    return config.unwindowed_layers.empty() && config.first_windowed_layer == 0;
  }
};

/// Its window holds from some layer on.
class Qwen : public StandardFamily {
 public:
  using StandardFamily::StandardFamily;

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    ModelConfig config = StandardFamily::from_json(json, source);
    if (json.get("use_sliding_window", false)) {
      config.window = window_in(json);
      config.first_windowed_layer = json.get<std::int64_t>("max_window_layers", 28);
    }
    read_layer_types(json, source, config);
    return config;
  }

  [[nodiscard]] Json to_json(const ModelConfig& config) const override {
    Json json = StandardFamily::to_json(config);
    if (!config.unwindowed_layers.empty()) json.set("layer_types", window_types(config));
    return json.set("use_sliding_window", config.window > 0)
        .set("max_window_layers", config.first_windowed_layer);
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    require_no_windows(config);
    StandardFamily::to_gguf(config, header);
  }
};

class Qwen2 final : public Qwen {
 public:
  Qwen2()
      : Qwen({.name = "qwen2",
              .model_types = {"qwen2"},
              .class_name = "Qwen2ForCausalLM",
              .gguf_name = "qwen2"},
             {.has_windows = true}) {}

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    Blueprint network = Qwen::blueprint(config);
    for (LayerSpec& layer : network.layers) layer.attention().has_qkv_bias = true;
    return network;
  }
};

class Qwen3 final : public Qwen {
 public:
  Qwen3()
      : Qwen({.name = "qwen3",
              .model_types = {"qwen3"},
              .class_name = "Qwen3ForCausalLM",
              .gguf_name = "qwen3"},
             {.defaults = R"({"head_dim": 128})", .has_windows = true, .has_optional_bias = true}) {
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    Blueprint network = Qwen::blueprint(config);
    for (LayerSpec& layer : network.layers) layer.attention().normalizes_heads = true;
    return network;
  }

  [[nodiscard]] std::vector<Preset> presets() const override {
    return {
        {"modern",
         {.architecture = "qwen3",
          .layers = 6,
          .heads = 6,
          .width = 384,
          .hidden = 1024,
          .context = 256,
          .vocabulary = 65,
          .zero_init_outputs = true}},
    };
  }
};

}  // namespace

void add_llama(Families& all) {
  all.push_back(std::make_unique<Llama>());
  all.push_back(std::make_unique<Mistral>());
  all.push_back(std::make_unique<Qwen2>());
  all.push_back(std::make_unique<Qwen3>());
}

}  // namespace weft::models
