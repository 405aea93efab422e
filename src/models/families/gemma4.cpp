// Gemma 4. Blocks without a window have wider heads. The E models give each block an embedding of
// its own and let the later blocks share keys and values, and one model has experts beside each
// MLP.

#include <algorithm>

#include "base/ascii.h"
#include "models/families/gemma.h"
#include "models/families/list.h"
#include "models/limits.h"
#include "ops/common.h"

namespace weft::models {
namespace {

/// The sizes that Gemma 4 adds.
struct Gemma4Sizes {
  Gemma4Sizes(const ModelConfig& config, const Json& settings)
      : global_head_size(settings.get<std::int64_t>("global_head_dim")),
        global_kv_heads(settings.get<std::int64_t>("num_global_key_value_heads")),
        first_sharing(config.layers - settings.get<std::int64_t>("num_kv_shared_layers")),
        layer_input(settings.get<std::int64_t>("hidden_size_per_layer_input")),
        experts{.count = settings.get<std::int64_t>("num_experts"),
                .chosen = settings.get<std::int64_t>("top_k_experts"),
                .width = settings.get<std::int64_t>("moe_intermediate_size"),
                .gating = geglu} {
    if (global_kv_heads == 0) global_kv_heads = config.kv_head_count();
  }

  std::int64_t global_head_size, global_kv_heads;  ///< In the layers without a window.
  std::int64_t first_sharing;  ///< The first block that reads an earlier one's keys and values.
  std::int64_t layer_input;    ///< The width of a token's embedding for one block, or 0.
  ExpertsSpec experts;         ///< None if their count is 0.
};

/// The MLP and the experts side by side, each between its own norms. The router reads the stream.
Layer mlp_beside_experts(const Site& block, const MlpSpec& mlp, const ExpertsSpec& spec) {
  const std::int64_t width = block.config->width;
  const Norm before_mlp = block.norm("pre_feedforward_layernorm");
  const Layer dense = make_layer(block, mlp);
  const Norm after_mlp = block.norm("post_feedforward_layernorm_1");
  const Norm before_experts = block.norm("pre_feedforward_layernorm_2");
  const Experts experts(block, spec);
  const Norm after_experts = block.norm("post_feedforward_layernorm_2");
  const Norm after_both = block.norm("post_feedforward_layernorm");
  const nn::Parameter router = block.fixed_matrix("router.proj", spec.count);
  const Variable gain = block.parameters.add({.name = "router.scale", .shape = {width}, .mean = 1});
  const Variable scales =
      block.parameters.add({.name = "router.per_expert_scale", .shape = {spec.count}, .mean = 1});
  return [=, epsilon = block.config->norm_epsilon](const Tensor& x, Flow& flow) {
    Routing routing =
        route(spec, rms_norm(x, gain.value(), epsilon), router, {}, 1 / std::sqrt(width));
    routing.weights =
        routing.weights * squeeze(take_rows(unsqueeze(scales.value(), 1), routing.ids), 2);
    const Tensor common = after_mlp(dense(before_mlp(x), flow));
    return x + after_both(common + after_experts(experts(before_experts(x), routing)));
  };
}

/// Each block ends by gating in the token's own embedding for that block, and by scaling the
/// stream.
class Gemma4Network final : public Transformer {
 public:
  Gemma4Network(const ModelConfig& config, const nn::Parameters& root, bool for_training,
                const Blueprint& blueprint, const Gemma4Sizes& sizes)
      : Transformer(config, root, for_training, blueprint, feed_forward_maker(sizes.experts)),
        first_sharing_(sizes.first_sharing) {
    const Site model{root.scope("model"), &config};
    const std::int64_t width = sizes.layer_input;
    if (width > 0) {
      inputs_.emplace(nn::Embedding(root.scope("model.embed_tokens_per_layer"), config.vocabulary,
                                    config.layers * width),
                      model.inputs({{"per_layer_model_projection", config.layers * width}}),
                      model.norm("per_layer_projection_norm", width));
    }
    for (std::int64_t layer = 0; layer < config.layers; ++layer) {
      const Site block = model.scope(concat("layers.", layer));
      scalars_.push_back(block.parameters.add({.name = "layer_scalar", .shape = {1}, .mean = 1}));
      if (width == 0) continue;
      gates_.push_back({block.inputs({{"per_layer_input_gate", width}}),
                        block.output("per_layer_projection", width),
                        block.norm("post_per_layer_input_norm")});
    }
    root.freeze("layer_scalar");  // It is a buffer in transformers.
  }

  [[nodiscard]] Tensor stream(const Tensor& ids, const Pass& pass) const override {
    Flow flow = start(ids, pass);
    Tensor x = embed(ids, flow);
    Tensors own_inputs = inputs_ ? layer_inputs(ids, x) : Tensors();
    for (std::int64_t layer = 0; layer < std::ssize(scalars_); ++layer) {
      if (layer == first_sharing_ && flow.wanted_token.defined() && x.size(1) > 1)
        keep_wanted_token(x, own_inputs, flow);
      x = run_block(layer, x, flow, [&](Tensor y) {
        if (inputs_) {
          const auto& [gate, output, norm] = gates_[layer];
          y = y + norm(output(gelu(gate(y)[0]) * own_inputs[layer])[0]);
        }
        return y * scalars_[layer].value();
      });
    }
    return x;
  }

 private:
  struct LayerInputs {
    nn::Embedding table;
    nn::Projections projection;  ///< Of the token's ordinary embedding, which is added.
    Norm norm;
  };
  struct InputGate {
    nn::Projections gate, output;
    Norm norm;
  };

  static FeedForwardMaker feed_forward_maker(const ExpertsSpec& experts) {
    if (experts.count == 0) return {};
    return [=](const Site& block, const LayerSpec& spec) {
      return mlp_beside_experts(block, std::get<MlpSpec>(spec.feed_forward), experts);
    };
  }

  /// [B, T, P] for each block.
  [[nodiscard]] Tensors layer_inputs(const Tensor& ids, const Tensor& embedded) const {
    const Shape shape{ids.size(0), ids.size(1), std::ssize(scalars_), -1};
    const Tensor own = reshape(ops::widen(inputs_->table.table().take(ids)), shape);
    const Tensor projected =
        ops::widen(inputs_->projection(embedded)[0]) / std::sqrt(embedded.size(2));
    const Tensor all =
        (inputs_->norm(reshape(projected, shape)) + own * std::sqrt(own.size(3))) / std::sqrt(2);
    return split(flatten(all, 2), 2, Shape(scalars_.size(), own.size(3)));
  }

  /// The blocks that share keys and values store nothing new, so of a prompt they need only see the
  /// token whose result is wanted.
  static void keep_wanted_token(Tensor& x, Tensors& own_inputs, Flow& flow) {
    const auto keep = [&](Tensor& all) {
      Shape shape = all.shape();
      shape[1] = 1;
      all = reshape(take_rows(reshape(all, {all.size(1), -1}), flow.wanted_token), shape);
    };
    keep(x);
    std::ranges::for_each(own_inputs, keep);
    std::ranges::for_each(flow.rotations, keep);
    for (auto& [layer, seen] : flow.attended) {
      keep(seen.keys);
      keep(seen.values);
    }
    const Tensors span = split(flow.layout.spans, 1, {1, 1});
    flow.layout.spans =
        concatenate({span[0] + maximum(flow.wanted_token, 0), minimum(span[1], 1)}, 1);
  }

  std::int64_t first_sharing_;
  std::optional<LayerInputs> inputs_;
  std::vector<InputGate> gates_;
  std::vector<Variable> scalars_;
};

/// Its layers without a window have larger heads, of which RoPE turns only the fastest pairs. The E
/// forms add embeddings for each block and share keys and values. Another form adds experts.
class Gemma4 final : public Gemma {
 public:
  Gemma4()
      : Gemma(
            {.name = "gemma4",
             .model_types = {"gemma4_text"},
             .wrapper = "gemma4",
             .class_name = "Gemma4ForCausalLM",
             .gguf_name = "gemma4",
             .settings = {{"global_head_dim", 512},
                          {"num_global_key_value_heads", 0},
                          {kTurnedShare, 0.25},
                          {"attention_k_eq_v", false},
                          {"num_kv_shared_layers", 0, "attention.shared_kv_layers"},
                          {"use_double_wide_mlp", false},
                          {"hidden_size_per_layer_input", 0, "embedding_length_per_layer_input"},
                          {"num_experts", 0, "expert_count"},
                          {"top_k_experts", 0, "expert_used_count"},
                          {"moe_intermediate_size", 0, "expert_feed_forward_length"}},
             .roles = {{"model.embed_tokens_per_layer", "per_layer_token_embd"},
                       {"model.per_layer_model_projection", "per_layer_model_proj"},
                       {"model.per_layer_projection_norm", "per_layer_proj_norm"},
                       {"per_layer_input_gate", "inp_gate"},
                       {"per_layer_projection", "proj"},
                       {"post_per_layer_input_norm", "post_norm"},
                       {"layer_scalar", "layer_output_scale.weight"},
                       {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
                       {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
                       {"post_feedforward_layernorm_2", "post_ffw_norm_2"},
                       {"router.proj", "ffn_gate_inp"},
                       {"router.scale", "ffn_gate_inp.scale"},
                       {"router.per_expert_scale", "ffn_down_exps.scale"},
                       {"experts.gate_proj", "ffn_gate_exps.weight"},
                       {"experts.up_proj", "ffn_up_exps.weight"},
                       {"experts.down_proj", "ffn_down_exps.weight"}},
             .shared_by_blocks = "model.per_layer_model_projection"},
            R"({"head_dim": 256, "num_key_value_heads": 4, "sliding_window": 512, "rope_theta": 1e6,
                  "hidden_size_per_layer_input": 256, "tie_word_embeddings": true})") {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    if (Json both = rope_settings_in(json); both.find(kFullAttention)) {
      const Json global = both.at(kFullAttention);
      require_supported(global, source, "rope_type", {"proportional"});
      require_supported(global, source, "factor", {1});
      json.set(kTurnedShare, global.get(kRotaryShare, 1.0));
      set_rope_settings(
          json,
          both.set(kFullAttention, Json::object({{"rope_theta", global.get("rope_theta", 1e6)}})));
    }
    if (!json.get("enable_moe_block", false)) json.set("num_experts", 0);
    if (!json.get("attention_k_eq_v", false)) json.set("num_global_key_value_heads", 0);
    const Json overrides = json.find("per_layer_config") ? json.at("per_layer_config") : Json();
    ModelConfig config = Gemma::from_json(json.set("per_layer_config", nullptr), source);
    if (!overrides.is_null()) read_overrides(overrides, config);
    if (sizes(config).layer_input > 0) {
      require_supported(json, source, "vocab_size_per_layer_input", {config.vocabulary});
    }
    return config;
  }

  [[nodiscard]] Json to_json(const ModelConfig& config) const override {
    const Json plain = Gemma::to_json(config);
    Json json = Json::object();
    for (const Json& setting : plain.members()) {
      if (!setting.key().starts_with("rope_")) json.add(setting.key(), setting);
    }
    const Json global = Json::object({{"rope_type", "proportional"},
                                      {"rope_theta", config.rope.theta},
                                      {kRotaryShare, plain.at(kTurnedShare)}});
    const Json local =
        Json::object({{"rope_type", "default"}, {"rope_theta", plain.at(kLocalTheta)}});
    const Gemma4Sizes own = sizes(config);
    return json
        .set("rope_parameters",
             Json::object({{kFullAttention, global}, {kSlidingAttention, local}}))
        .set("num_global_key_value_heads", own.global_kv_heads)
        .set("enable_moe_block", own.experts.count > 0)
        .set("vocab_size_per_layer_input", config.vocabulary);
  }

  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    ModelConfig config = Gemma::from_gguf(keys);
    windows_from_gguf(keys, kPeriod, config);
    set(config, "global_head_dim", config.head_width());
    config.head_size = keys.needed_integer("attention.key_length_swa");
    keys.require_only("attention.value_length_swa", config.head_size);
    keys.require_only("rope.dimension_count_swa", config.head_size);
    const std::vector<std::int64_t> kv_heads =
        keys.per_layer("attention.head_count_kv", config.layers);
    if (!kv_heads.empty()) set(config, "num_global_key_value_heads", kv_heads.back());
    const std::vector<std::int64_t> widths = keys.per_layer("feed_forward_length", config.layers);
    set(config, "use_double_wide_mlp", !widths.empty() && widths.back() != widths.front());
    std::int64_t first_global = 0;
    while (first_global < std::min(config.layers, limits::kLayers) &&
           window_of(config, first_global) > 0)
      ++first_global;
    set(config, "attention_k_eq_v",
        !keys.file().find(concat("blk.", first_global, ".attn_v.weight")));

    // The pairs that do not turn have huge divisors.
    const std::vector<float> divisors = std::exchange(config.rope.divisors, {});
    const auto still = std::ranges::find_if(divisors, [](float divisor) { return divisor != 1; });
    if (std::any_of(still, divisors.end(), [](float divisor) { return !(divisor >= kStill); })) {
      fail(ErrorKind::Unsupported, keys.file().source(),
           " scales RoPE in a way that Weft does not support for gemma4; use another model.");
    }
    set(config, kTurnedShare,
        divisors.empty()
            ? 1
            : static_cast<double>(still - divisors.begin()) / static_cast<double>(divisors.size()));
    return config;
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    Gemma::to_gguf(config, header);
    windows_to_gguf(config, 0, header);
    Blueprint network = blueprint(config);
    for (const char* name :
         {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
      header.set_integer(name, rotary_size(config));
      header.set_integer(concat(name, "_swa"), config.head_width());
    }
    header.set_per_layer("attention.head_count_kv", config.layers,
                         [&](std::int64_t i) { return network.layers[i].attention().kv_heads; });
    header.set_per_layer("feed_forward_length", config.layers,
                         [&](std::int64_t i) { return network.layers[i].mlp().width; });
    for (const double frequency : network.rotaries[0].frequencies) {
      header.tables[std::string(kGgufRopeDivisors)].push_back(frequency > 0 ? 1 : kStill);
    }
  }

  [[nodiscard]] std::int64_t rotary_size(const ModelConfig& config) const override {
    require_size("global head size", sizes(config).global_head_size, limits::kHeadSize);
    return sizes(config).global_head_size;
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    const Json settings = settings_of(config);
    const Gemma4Sizes own(config, settings);
    require(window_of(config, config.layers - 1) == 0, "The last layer of a gemma4 has no window.");
    require(config.rope == RopeConfig{.theta = config.rope.theta}, "A gemma4 has no scaled RoPE.");
    require_within("width of the inputs for each layer", static_cast<double>(own.layer_input), 0,
                   limits::kHeadSize);
    Blueprint network = Gemma::blueprint(config);
    std::vector<double>& frequencies = network.rotaries[0].frequencies;
    const double turned =
        std::min(settings.get<double>(kTurnedShare), 1.0) * static_cast<double>(frequencies.size());
    std::fill(frequencies.begin() + static_cast<std::int64_t>(turned + 1e-9), frequencies.end(), 0);

    std::array<std::optional<std::int64_t>, 2> last_of_kind;
    for (std::int64_t i = 0; i < config.layers; ++i) {
      AttentionSpec& attention = network.layers[i].attention();
      attention.scale = 1;
      attention.normalizes_values = true;
      if (attention.window == 0) {
        attention.head_size = own.global_head_size;
        attention.kv_heads = own.global_kv_heads;
        attention.keys_are_values = settings.get<bool>("attention_k_eq_v");
      }
      std::optional<std::int64_t>& last = last_of_kind[attention.window > 0 ? 1 : 0];
      if (i < own.first_sharing) {
        last = i;
        continue;
      }
      require(last.has_value(), "The layer ", i,
              " of this gemma4 has no earlier one of its kind to share keys with.");
      attention.source = last;
      if (settings.get<bool>("use_double_wide_mlp")) network.layers[i].mlp().width *= 2;
    }
    return network;
  }

  [[nodiscard]] std::unique_ptr<Architecture> build(const ModelConfig& config,
                                                    const nn::Parameters& parameters,
                                                    bool for_training) const override {
    return std::make_unique<Gemma4Network>(config, parameters, for_training, blueprint(config),
                                           sizes(config));
  }

  // Published files hold keys and values for the blocks that share another's too.
  [[nodiscard]] bool may_skip(const ModelConfig& config, std::string_view tensor) const override {
    for (const std::string_view unused : {".self_attn.k_", ".self_attn.v_", ".attn_k", ".attn_v"}) {
      const std::size_t at = tensor.find(unused);
      if (at == std::string_view::npos) continue;
      const std::string_view block = tensor.substr(0, at);
      if (ascii::parse<std::int64_t>(block.substr(block.rfind('.') + 1)) >=
          sizes(config).first_sharing)
        return true;
    }
    return Gemma::may_skip(config, tensor);
  }

  [[nodiscard]] std::vector<Preset> presets() const override {
    ModelConfig e4b{.architecture = "gemma4",
                    .layers = 42,
                    .heads = 8,
                    .width = 2560,
                    .hidden = 10240,
                    .context = 131072,
                    .vocabulary = 262144,
                    .norm_epsilon = 1e-6F,
                    .bos_id = 2,
                    .eos_ids = {1},
                    .kv_heads = 2,
                    .head_size = 256,
                    .rope = {.theta = 1e6}};
    set_windows(e4b, 512, all_but_every(kPeriod));
    set(e4b, "num_kv_shared_layers", 18);
    set(e4b, "hidden_size_per_layer_input", 256);
    set(e4b, kCap, 30);
    return {{"gemma-4-e4b", e4b}};
  }

 private:
  /// Weft's own name for the "partial_rotary_factor" of the layers without a window.
  static constexpr std::string_view kTurnedShare = "rope_turned_share";
  static constexpr float kStill = 1e30F;

  [[nodiscard]] Gemma4Sizes sizes(const ModelConfig& config) const {
    return {config, settings_of(config)};
  }

  /// Newer configs give the sizes of the layers without a window one by one.
  static void read_overrides(const Json& overrides, ModelConfig& config) {
    const Json sizes = overrides.members().empty() ? Json::object() : overrides.members().front();
    std::int64_t global_layers = 0;
    for (std::int64_t i = 0; i < std::min(config.layers, limits::kLayers); ++i) {
      if (window_of(config, i) == 0) ++global_layers;
    }
    const auto is_alike = [&](const Json& own) {
      return own == sizes &&
             window_of(config, ascii::parse<std::int64_t>(own.key()).value_or(-1)) == 0;
    };
    const auto is_known = [](const Json& size) {
      return size.key() == "head_dim" || size.key() == "num_key_value_heads";
    };
    if (!overrides.members().empty() && (std::ssize(overrides.members()) != global_layers ||
                                         !std::ranges::all_of(overrides.members(), is_alike) ||
                                         !std::ranges::all_of(sizes.members(), is_known))) {
      overrides.reject("one head_dim and num_key_value_heads for all layers without a window");
    }
    set(config, "global_head_dim", sizes.get("head_dim", config.head_width()));
    set(config, "num_global_key_value_heads", sizes.get("num_key_value_heads", 0));
  }
};

}  // namespace

void add_gemma4(Families& all) { all.push_back(std::make_unique<Gemma4>()); }

}  // namespace weft::models
