// Gemma 3, from "Gemma 3 Technical Report" (Gemma Team, 2025). Its norms hold their gains less one.

#include "models/families/gemma.h"
#include "models/families/list.h"
#include "models/limits.h"

namespace weft::models {
namespace {

class Gemma3 final : public Gemma {
 public:
  // Published configs leave out every size that has its default.
  Gemma3()
      : Gemma({.name = "gemma3",
               .model_types = {"gemma3_text"},
               .wrapper = "gemma3",
               .class_name = "Gemma3ForCausalLM",
               .gguf_name = "gemma3",
               .settings = {{kQueryScalar, 256}}},
              R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
                  "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
                  "max_position_embeddings": 131072, "sliding_window": 4096, "rope_theta": 1e6,
                  "head_dim": 256, "tie_word_embeddings": true})") {}

  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    ModelConfig config = Gemma::from_gguf(keys);
    windows_from_gguf(keys, kPeriod, config);
    set(config, kQueryScalar, implied_query_scalar(config));
    return config;
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    if (settings_of(config).get<std::int64_t>(kQueryScalar) != implied_query_scalar(config)) {
      refuse_to_write(concat("this ", kQueryScalar));
    }
    Gemma::to_gguf(config, header);
    windows_to_gguf(config, kPeriod, header);
  }

  [[nodiscard]] Blueprint blueprint(const ModelConfig& config) const override {
    const auto scalar = settings_of(config).get<float>(kQueryScalar);
    require_above(kQueryScalar, scalar, 0);
    Blueprint network = Gemma::blueprint(config);
    network.norms_add_one = true;
    for (LayerSpec& layer : network.layers) layer.attention().scale = 1 / std::sqrt(scalar);
    return network;
  }

  [[nodiscard]] std::vector<Placement> placements(const ModelConfig& config,
                                                  const nn::ParameterSpec& spec,
                                                  FileFormat format) const override {
    std::vector<Placement> all = Gemma::placements(config, spec, format);
    if (format == FileFormat::Gguf && spec.name.ends_with("norm.weight"))
      all[0].values = Placement::Values::PlusOne;
    return all;
  }

 private:
  static constexpr std::string_view kQueryScalar = "query_pre_attn_scalar";

  /// GGUF has no key for it. Only the 27B, which llama.cpp knows by its depth, differs from the
  /// rest.
  static std::int64_t implied_query_scalar(const ModelConfig& config) {
    return config.layers == 62 && config.heads > 0 ? config.width / config.heads
                                                   : config.head_width();
  }
};

}  // namespace

void add_gemma3(Families& all) { all.push_back(std::make_unique<Gemma3>()); }

}  // namespace weft::models
