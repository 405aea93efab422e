// Qwen3 with experts in place of every MLP, from "Qwen3 Technical Report" (Yang et al., 2025).

#include "models/config_file.h"
#include "models/families/list.h"
#include "models/standard_family.h"

namespace weft::models {
namespace {

class Qwen3Moe final : public StandardFamily {
 public:
  Qwen3Moe()
      : StandardFamily({.name = "qwen3_moe",
                        .model_types = {"qwen3_moe"},
                        .class_name = "Qwen3MoeForCausalLM",
                        .gguf_name = "qwen3moe",
                        .settings = {{"num_experts", 128, "expert_count"},
                                     {"num_experts_per_tok", 8, "expert_used_count"},
                                     {"moe_intermediate_size", 768, "expert_feed_forward_length"},
                                     {"norm_topk_prob", false}}},
                       {.has_optional_bias = true}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    require_supported(json, source, "decoder_sparse_step", {1});
    require_supported(json, source, "mlp_only_layers", {Json::array()});
    require_supported(json, source, "use_sliding_window", {false});
    if (const Json* count = json.find("num_local_experts")) json.set("num_experts", *count);
    return StandardFamily::from_json(std::move(json), source);
  }

  // llama.cpp always normalises the weights of this family's experts.
  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    ModelConfig config = StandardFamily::from_gguf(keys);
    set(config, "norm_topk_prob", true);
    return config;
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    if (!settings_of(config).get<bool>("norm_topk_prob"))
      refuse_to_write("a qwen3_moe without norm_topk_prob");
    StandardFamily::to_gguf(config, header);
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    const Json settings = settings_of(config);
    Blueprint network = StandardFamily::blueprint(config);
    for (LayerSpec& layer : network.layers) {
      layer.attention().normalizes_heads = true;
      layer.feed_forward = ExpertsSpec{.count = settings.get<std::int64_t>("num_experts"),
                                       .chosen = settings.get<std::int64_t>("num_experts_per_tok"),
                                       .width = settings.get<std::int64_t>("moe_intermediate_size"),
                                       .normalizes = settings.get<bool>("norm_topk_prob")};
    }
    return network;
  }
};

}  // namespace

void add_qwen3_moe(Families& all) { all.push_back(std::make_unique<Qwen3Moe>()); }

}  // namespace weft::models
