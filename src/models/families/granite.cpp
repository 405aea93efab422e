// IBM's Granite 3, dense or with experts: a Llama with a constant factor on its embeddings, on its
// attention's scores, on what each layer adds, and on its logits.

#include "models/families/list.h"
#include "models/limits.h"
#include "models/standard_family.h"

namespace weft::models {
namespace {

class Granite : public StandardFamily {
 public:
  explicit Granite(Facts facts)
      : StandardFamily(with_factors(std::move(facts)),
                       {.has_optional_bias = true, .gguf_pairs_neighbours = true}) {}

  // With this key, later Granites say that they have no RoPE.
  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    if (keys.flag("rope.scaling.finetuned") == false) keys.refuse("rope.scaling.finetuned", "true");
    return StandardFamily::from_gguf(keys);
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    const auto factor = [settings = settings_of(config)](std::string_view key) {
      require_within(key, settings.get<double>(key), 1 / limits::kFactor, limits::kFactor);
      return settings.get<double>(key);
    };
    Blueprint network = StandardFamily::blueprint(config);
    network.embedding_scale = factor("embedding_multiplier");
    network.residual_scale = factor("residual_multiplier");
    network.logits.scale = 1 / factor("logits_scaling");
    for (LayerSpec& layer : network.layers)
      layer.attention().scale = static_cast<float>(factor("attention_multiplier"));
    return network;
  }

 private:
  static Facts with_factors(Facts facts) {
    facts.settings.insert(facts.settings.end(), {{"embedding_multiplier", 1.0, "embedding_scale"},
                                                 {"attention_multiplier", 1.0, "attention.scale"},
                                                 {"residual_multiplier", 1.0, "residual_scale"},
                                                 {"logits_scaling", 1.0, "logit_scale"}});
    return facts;
  }
};

class GraniteMoe final : public Granite {
 public:
  GraniteMoe()
      : Granite({.name = "granitemoe",
                 .model_types = {"granitemoe"},
                 .class_name = "GraniteMoeForCausalLM",
                 .gguf_name = "granitemoe",
                 .settings = {{"num_local_experts", 8, "expert_count"},
                              {"num_experts_per_tok", 2, "expert_used_count"}},
                 .roles = {{"block_sparse_moe.router", "ffn_gate_inp"},
                           {"block_sparse_moe.experts.gate_proj", "ffn_gate_exps.weight"},
                           {"block_sparse_moe.experts.up_proj", "ffn_up_exps.weight"},
                           {"block_sparse_moe.experts.down_proj", "ffn_down_exps.weight"}}}) {}

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    const Json settings = settings_of(config);
    Blueprint network = Granite::blueprint(config);
    for (LayerSpec& layer : network.layers) {
      layer.feed_forward = ExpertsSpec{.count = settings.get<std::int64_t>("num_local_experts"),
                                       .chosen = settings.get<std::int64_t>("num_experts_per_tok"),
                                       .width = config.mlp_width(),
                                       .scope = "block_sparse_moe",
                                       .router = "router"};
    }
    return network;
  }

  // Folders keep the names that these had before transformers gave all experts the same ones.
  [[nodiscard]] std::vector<Placement> placements(const ModelConfig& config,
                                                  const nn::ParameterSpec& spec,
                                                  FileFormat format) const override {
    std::vector<Placement> all = Granite::placements(config, spec, format);
    const auto [layer, name] = locate(spec.name);
    if (format == FileFormat::Gguf || !name.starts_with("block_sparse_moe.")) return all;
    std::string_view old = name.ends_with("down_proj") ? "output_linear" : "input_linear";
    if (!is_experts(spec)) old = "router.layer";
    return {all[0].named(concat(facts().blocks, layer, ".block_sparse_moe.", old, ".weight")),
            all[0]};
  }
};

}  // namespace

void add_granite(Families& all) {
  all.push_back(std::make_unique<Granite>(Family::Facts{.name = "granite",
                                                        .model_types = {"granite"},
                                                        .class_name = "GraniteForCausalLM",
                                                        .gguf_name = "granite"}));
  all.push_back(std::make_unique<GraniteMoe>());
}

}  // namespace weft::models
