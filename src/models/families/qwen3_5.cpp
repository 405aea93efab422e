// Qwen3.5 and its successors up to 3.8, dense or with experts. Three blocks in four mix tokens by
// the gated delta rule. The fourth attends, with a gate on its result and RoPE on a part of each
// head.

#include "base/ascii.h"
#include "models/families/list.h"
#include "models/standard_family.h"
#include "models/windows.h"

namespace weft::models {
namespace {

constexpr std::string_view kLinear = "linear_attention";

class Hybrid : public StandardFamily {
 public:
  explicit Hybrid(Facts facts, std::string_view defaults)
      : StandardFamily(with_delta_net(std::move(facts)),
                       {.defaults = defaults, .has_optional_bias = true}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    ModelConfig config = StandardFamily::from_json(json, source);
    set_linear_layers(config,
                      layers_of_kind(json, source, config.layers, kLinear,
                                     all_but_every(json.get("full_attention_interval", 4))));
    return config;
  }

  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    ModelConfig config = StandardFamily::from_gguf(keys);
    // The last blocks of a file may only draft later tokens.
    config.layers -=
        std::clamp<std::int64_t>(keys.integer("nextn_predict_layers").value_or(0), 0, INT32_MAX);
    set(config, "linear_value_head_dim",
        keys.needed_integer("ssm.inner_size") /
            std::max<std::int64_t>(keys.needed_integer("ssm.time_step_rank"), 1));
    const std::vector<std::int64_t> listed =
        keys.per_layer("attention.recurrent_layers", config.layers);
    set_linear_layers(
        config, listed.empty() ? all_but_every(keys.integer("full_attention_interval").value_or(4))
                               : [&](std::int64_t layer) { return listed[layer] != 0; });
    return config;
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    StandardFamily::to_gguf(config, header);
    header.set_integer("ssm.inner_size", delta_net(config).values_width());
    const LayerTest is_linear = linear_layers(config);
    header.set_per_layer("attention.recurrent_layers", config.layers, is_linear);
    std::int64_t interval = 1;
    while (interval <= config.layers && is_linear(interval - 1)) ++interval;
    header.set_integer("full_attention_interval", interval);
    // llama.cpp wants the pairs shared out among an image's three axes, which agree in a text.
    header.set_per_layer("rope.dimension_sections", 4,
                         [pairs = rotary_size(config) / 2](std::int64_t axis) {
                           return axis < 3 ? (pairs + 2 - axis) / 3 : 0;
                         });
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    Blueprint network = StandardFamily::blueprint(config);
    network.norms_add_one = true;
    const LayerTest is_linear = linear_layers(config);
    const DeltaNetSpec net = delta_net(config);
    for (std::int64_t i = 0; i < config.layers; ++i) {
      LayerSpec& layer = network.layers[i];
      layer.attention().normalizes_heads = true;
      layer.attention().gates_output = true;
      if (is_linear(i)) layer.mixer = net;
    }
    return network;
  }

  [[nodiscard]] std::vector<Placement> placements(const ModelConfig& config,
                                                  const nn::ParameterSpec& spec,
                                                  FileFormat format) const override {
    std::vector<Placement> all = StandardFamily::placements(config, spec, format);
    if (format == FileFormat::Folder) return all;
    auto [layer, name] = locate(spec.name);
    if (name.starts_with("linear_attn.")) {
      ascii::take_until(name, '.');
      return in_delta_net(all[0], ascii::take_until(name, '.'), concat("blk.", layer, '.'),
                          delta_net(config));
    }
    if (name.ends_with("norm.weight")) all[0].values = Placement::Values::PlusOne;
    return all;
  }

  [[nodiscard]] bool may_skip(const ModelConfig& config, std::string_view tensor) const override {
    if (StandardFamily::may_skip(config, tensor)) return true;
    return ascii::take_until(tensor, '.') == "blk" &&
           ascii::parse<std::int64_t>(ascii::take_until(tensor, '.')) >= config.layers;
  }

 protected:
  [[nodiscard]] ModelConfig published(std::int64_t layers, std::int64_t width, std::int64_t hidden,
                                      std::int64_t kv_heads) const {
    return {.architecture = std::string(facts().name),
            .layers = layers,
            .heads = 16,
            .width = width,
            .hidden = hidden,
            .context = 262144,
            .vocabulary = 248320,
            .norm_epsilon = 1e-6F,
            .tied_head = false,
            .eos_ids = {248044},
            .kv_heads = kv_heads,
            .head_size = 256,
            .rope = {.theta = 1e7}};
  }

 private:
  static Facts with_delta_net(Facts facts) {
    facts.settings.insert(facts.settings.end(),
                          {{kRotaryShare, 0.25},
                           {"linear_conv_kernel_dim", 4, "ssm.conv_kernel"},
                           {"linear_key_head_dim", 128, "ssm.state_size"},
                           {"linear_value_head_dim", 128},
                           {"linear_num_key_heads", 16, "ssm.group_count"},
                           {"linear_num_value_heads", 32, "ssm.time_step_rank"}});
    facts.roles.insert(facts.roles.end(), {{"post_attention_layernorm", "post_attention_norm"},
                                           {"linear_attn.in_proj_qkv", "attn_qkv"},
                                           {"linear_attn.in_proj_z", "attn_gate"},
                                           {"linear_attn.in_proj_b", "ssm_beta"},
                                           {"linear_attn.in_proj_a", "ssm_alpha"},
                                           {"linear_attn.conv1d", "ssm_conv1d"},
                                           {"linear_attn.A_log", "ssm_a"},
                                           {"linear_attn.dt_bias", "ssm_dt.bias"},
                                           {"linear_attn.norm", "ssm_norm"},
                                           {"linear_attn.out_proj", "ssm_out"}});
    return facts;
  }

  static void set_linear_layers(ModelConfig& config, const LayerTest& is_linear) {
    set(config, "layer_types", layer_types(config.layers, kLinear, is_linear));
  }

  [[nodiscard]] LayerTest linear_layers(const ModelConfig& config) const {
    return layers_of_kind(settings_of(config), "The config", config.layers, kLinear,
                          all_but_every(4));
  }

  [[nodiscard]] DeltaNetSpec delta_net(const ModelConfig& config) const {
    const Json settings = settings_of(config);
    return {.key_heads = settings.get<std::int64_t>("linear_num_key_heads"),
            .value_heads = settings.get<std::int64_t>("linear_num_value_heads"),
            .key_size = settings.get<std::int64_t>("linear_key_head_dim"),
            .value_size = settings.get<std::int64_t>("linear_value_head_dim"),
            .taps = settings.get<std::int64_t>("linear_conv_kernel_dim")};
  }

  // transformers has the value heads that share a key head side by side, and GGUF deals them out.
  // Some versions of llama.cpp's converter also join two pairs of matrices.
  static std::vector<Placement> in_delta_net(Placement plain, std::string_view part,
                                             const std::string& block, const DeltaNetSpec& net) {
    if (part == "norm") return {plain};
    if (part == "out_proj") {
      if (net.key_heads < net.value_heads) plain.columns = {net.key_heads, net.value_size};
      return {plain};
    }
    const bool has_keys = part == "in_proj_qkv" || part == "conv1d";
    const bool has_values = has_keys || part == "in_proj_z";
    Placement own = plain.dealt(net.key_heads, has_values ? net.value_size : 1,
                                has_keys ? 2 * net.keys_width() : 0);
    if (part == "A_log") own.values = Placement::Values::NegativeExponential;
    if (!part.starts_with("in_proj")) return {own};
    if (has_values) {
      return {own, own.within(net.channels() + net.values_width(), has_keys ? 0 : net.channels())
                       .named(block + "attn_qkv_gate.weight")};
    }
    return {own, own.within(2 * net.value_heads, part == "in_proj_b" ? 0 : net.value_heads)
                     .named(block + "ssm_beta_alpha.weight")};
  }
};

class Dense final : public Hybrid {
 public:
  Dense()
      : Hybrid({.name = "qwen3_5",
                .model_types = {"qwen3_5_text"},
                .wrapper = "qwen3_5",
                .class_name = "Qwen3_5ForCausalLM",
                .gguf_name = "qwen35"},
               R"({"head_dim": 256, "num_key_value_heads": 4})") {}

  [[nodiscard]] std::vector<Preset> presets() const override {
    return {{"qwen3.5-9b", published(32, 4096, 12288, 4)}};
  }
};

class WithExperts final : public Hybrid {
 public:
  WithExperts()
      : Hybrid({.name = "qwen3_5_moe",
                .model_types = {"qwen3_5_moe_text"},
                .wrapper = "qwen3_5_moe",
                .class_name = "Qwen3_5MoeForCausalLM",
                .gguf_name = "qwen35moe",
                .settings = {{"num_experts", 256, "expert_count"},
                             {"num_experts_per_tok", 8, "expert_used_count"},
                             {"moe_intermediate_size", 512, "expert_feed_forward_length"},
                             {"shared_expert_intermediate_size", 512,
                              "expert_shared_feed_forward_length"}},
                .roles = {{"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
                          {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
                          {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
                          {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"}}},
               R"({"head_dim": 256, "num_key_value_heads": 2, "intermediate_size": 0})") {}

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    const Json settings = settings_of(config);
    Blueprint network = Hybrid::blueprint(config);
    for (LayerSpec& layer : network.layers) {
      layer.feed_forward = ExpertsSpec{
          .count = settings.get<std::int64_t>("num_experts"),
          .chosen = settings.get<std::int64_t>("num_experts_per_tok"),
          .width = settings.get<std::int64_t>("moe_intermediate_size"),
          .shared_width = settings.get<std::int64_t>("shared_expert_intermediate_size")};
    }
    return network;
  }

  // Older files hold the shared expert's gate as a vector.
  [[nodiscard]] std::vector<Placement> placements(const ModelConfig& config,
                                                  const nn::ParameterSpec& spec,
                                                  FileFormat format) const override {
    std::vector<Placement> all = Hybrid::placements(config, spec, format);
    if (format == FileFormat::Gguf && spec.name.ends_with("shared_expert_gate.weight")) {
      all.push_back({all[0].name, {config.width}});
    }
    return all;
  }

  [[nodiscard]] std::vector<Preset> presets() const override {
    return {{"qwen3.5-35b-a3b", published(40, 2048, 0, 2)}};
  }
};

}  // namespace

void add_qwen3_5(Families& all) {
  all.push_back(std::make_unique<Dense>());
  all.push_back(std::make_unique<WithExperts>());
}

}  // namespace weft::models
