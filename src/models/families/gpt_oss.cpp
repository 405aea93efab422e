// From "gpt-oss-120b & gpt-oss-20b Model Card" (OpenAI, 2025). Every other block sees only a
// window, each head has a sink, and the experts have biases and a clamped SwiGLU. They are
// published in MXFP4.

#include "models/config_file.h"
#include "models/families/list.h"
#include "models/rope_settings.h"
#include "models/standard_family.h"
#include "models/windows.h"
#include "ops/common.h"

namespace weft::models {
namespace {

constexpr std::string_view kDefaults = R"({
    "head_dim": 64,
    "num_key_value_heads": 8,
    "attention_bias": true,
    "sliding_window": 128,
    "rms_norm_eps": 1e-05,
    "rope_theta": 150000,
    "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                        "original_max_position_embeddings": 4096}})";

constexpr std::int64_t kPeriod = 2;
constexpr double kAlpha = 1.702;
constexpr double kLimit = 7;

Tensor clamped_swiglu(const Tensor& gate, const Tensor& up) {
  const Tensor capped = minimum(ops::widen(gate), kLimit);
  return capped * sigmoid(kAlpha * capped) * (clamp(ops::widen(up), -kLimit, kLimit) + 1);
}

class GptOss final : public StandardFamily {
 public:
  GptOss()
      : StandardFamily({.name = "gpt_oss",
                        .model_types = {"gpt_oss"},
                        .class_name = "GptOssForCausalLM",
                        .gguf_name = "gpt-oss",
                        .settings = {{"num_local_experts", 128, "expert_count"},
                                     {"num_experts_per_tok", 4, "expert_used_count"}},
                        .roles = {{"post_attention_layernorm", "post_attention_norm"},
                                  {"self_attn.sinks", "attn_sinks.weight"},
                                  {"mlp.router", "ffn_gate_inp"},
                                  {"mlp.experts.gate_proj_bias", "ffn_gate_exps.bias"},
                                  {"mlp.experts.up_proj_bias", "ffn_up_exps.bias"},
                                  {"mlp.experts.down_proj_bias", "ffn_down_exps.bias"}},
                        .alternates_gate_and_up = true},
                       {.defaults = kDefaults, .has_windows = true, .has_optional_bias = true}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    require_supported(json, source, "swiglu_alpha", {kAlpha});
    require_supported(json, source, "swiglu_limit", {kLimit});
    if (const Json* quantization = json.find("quantization_config")) {
      require_supported(*quantization, source, "quant_method", {"mxfp4"});
      json.set("quantization_config", nullptr);
    }
    if (const Json* count = json.find("num_experts")) json.set("num_local_experts", *count);
    ModelConfig config = StandardFamily::from_json(json, source);
    set_windows(
        config, with_defaults(json).get<std::int64_t>("sliding_window", 0),
        layers_of_kind(json, source, config.layers, kSlidingAttention, all_but_every(kPeriod)));
    return config;
  }

  // Without settings of its own, transformers would take YaRN.
  [[nodiscard]] Json to_json(const ModelConfig& config) const override {
    Json json = StandardFamily::to_json(config);
    if (!json.find("rope_scaling"))
      json.set("rope_scaling", Json::object({{"rope_type", "default"}}));
    return json.set("layer_types", window_types(config));
  }

  // Files from before GGUF had a key for it come from models whose YaRN is not truncated.
  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    ModelConfig config = StandardFamily::from_gguf(keys);
    config.hidden = keys.needed_integer("expert_feed_forward_length");
    config.rope.truncate =
        keys.flag(kTruncateKey).value_or(config.rope.scaling != RopeConfig::Scaling::Yarn);
    windows_from_gguf(keys, kPeriod, config);
    return config;
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    ModelConfig truncated = config;
    truncated.rope.truncate = true;
    StandardFamily::to_gguf(truncated, header);
    header.set_flag(kTruncateKey, config.rope.truncate);
    header.set_integer("expert_feed_forward_length", config.mlp_width());
    windows_to_gguf(config, kPeriod, header);
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    const Json settings = settings_of(config);
    Blueprint network = StandardFamily::blueprint(config);
    for (LayerSpec& layer : network.layers) {
      layer.attention().has_sinks = true;
      layer.feed_forward = ExpertsSpec{.count = settings.get<std::int64_t>("num_local_experts"),
                                       .chosen = settings.get<std::int64_t>("num_experts_per_tok"),
                                       .width = config.mlp_width(),
                                       .gating = clamped_swiglu,
                                       .has_biases = true,
                                       .router = "router"};
    }
    return network;
  }

  // In a folder the experts' matrices are [in, out], unless they are in MXFP4.
  [[nodiscard]] std::vector<Placement> placements(const ModelConfig& config,
                                                  const nn::ParameterSpec& spec,
                                                  FileFormat format) const override {
    std::vector<Placement> all = StandardFamily::placements(config, spec, format);
    if (format == FileFormat::Gguf) return all;
    if (is_experts(spec)) {
      all = {all[0], all[0]};
      all[0].transposed = true;
      all[1].container = Placement::Container::Mxfp4;
    } else if (const bool is_up = spec.name.ends_with(".up_proj_bias");
               is_up || spec.name.ends_with(".gate_proj_bias")) {
      const std::string scope = spec.name.substr(0, spec.name.rfind('.'));
      all = {all[0].fused(is_up ? 1 : 0, true).named(scope + ".gate_up_proj_bias")};
    }
    return all;
  }

  [[nodiscard]] std::vector<Preset> presets() const override {
    ModelConfig config{.architecture = "gpt_oss",
                       .layers = 24,
                       .heads = 64,
                       .width = 2880,
                       .hidden = 2880,
                       .context = 131072,
                       .vocabulary = 201088,
                       .tied_head = false,
                       .eos_ids = {200002},
                       .kv_heads = 8,
                       .head_size = 64,
                       .attention_bias = true,
                       .rope = {.theta = 150000,
                                .scaling = RopeConfig::Scaling::Yarn,
                                .factor = 32,
                                .original_context = 4096,
                                .truncate = false}};
    set_windows(config, 128, all_but_every(kPeriod));
    set(config, "num_local_experts", 32);
    return {{"gpt-oss-20b", config}};
  }

 private:
  static constexpr std::string_view kTruncateKey = "rope.scaling.yarn_truncate";
};

}  // namespace

void add_gpt_oss(Families& all) { all.push_back(std::make_unique<GptOss>()); }

}  // namespace weft::models
