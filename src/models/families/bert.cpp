// BERT, from "BERT: Pre-training of Deep Bidirectional Transformers for Language Understanding"
// (Devlin et al., 2018): an encoder, in which every token sees every other.

#include <weft/ops.h>

#include <algorithm>

#include "base/fail.h"
#include "models/config_file.h"
#include "models/families/list.h"
#include "models/limits.h"
#include "models/token_table.h"
#include "ops/common.h"
#include "text/normalizer.h"

namespace weft::models {
namespace {

constexpr std::string_view kTokenTypes = "type_vocab_size";
/// Whether it has a head that gives one score for a pair of texts.
constexpr std::string_view kScores = "scores_pairs";
constexpr std::string_view kScoringClass = "BertForSequenceClassification";

nn::Projections dense(const nn::Parameters& scope, const char* name, std::int64_t in,
                      std::int64_t out) {
  return {scope, in, {{name, out}}, {.bias = true, .deviation = 0.02F}};
}

/// Unlike a decoder's block, it normalises after each sum.
class Block {
 public:
  Block(const ModelConfig& config, const nn::Parameters& scope)
      : heads_(config.heads),
        inputs_(scope.scope("attention.self"), config.width,
                {{"query", config.width}, {"key", config.width}, {"value", config.width}},
                {.bias = true, .joined = true, .deviation = 0.02F}),
        output_(dense(scope, "attention.output.dense", config.width, config.width)),
        attention_norm_(scope.scope("attention.output.LayerNorm"), config.width,
                        config.norm_epsilon),
        expand_(dense(scope, "intermediate.dense", config.width, config.mlp_width())),
        contract_(dense(scope, "output.dense", config.mlp_width(), config.width)),
        output_norm_(scope.scope("output.LayerNorm"), config.width, config.norm_epsilon) {}

  Tensor operator()(Tensor x, const Pass& pass) const {
    Tensors qkv = inputs_(x);
    for (Tensor& part : qkv) part = reshape(part, {x.size(0), x.size(1), heads_, -1});
    const Tensor heads =
        attention(qkv[0], qkv[1], qkv[2], {.causal = false, .sequence_ids = pass.sequence_ids});
    x = attention_norm_(x + output_(flatten(heads, 2))[0]);
    return output_norm_(x + contract_(gelu_erf(expand_(x)[0]))[0]);
  }

 private:
  std::int64_t heads_;
  nn::Projections inputs_;
  nn::Projections output_;
  nn::LayerNorm attention_norm_;
  nn::Projections expand_;
  nn::Projections contract_;
  nn::LayerNorm output_norm_;
};

class Bert final : public Architecture {
 public:
  Bert(const ModelConfig& config, const Json& settings, const nn::Parameters& root)
      : tokens_(root, "embeddings.word_embeddings", TokenTable::Use::Embedding, config.vocabulary,
                config.width),
        positions_(root.scope("embeddings.position_embeddings"), config.context, config.width),
        types_(root.scope("embeddings.token_type_embeddings"),
               settings.get<std::int64_t>(kTokenTypes), config.width),
        norm_(root.scope("embeddings.LayerNorm"), config.width, config.norm_epsilon) {
    for (std::int64_t i = 0; i < config.layers; ++i) {
      blocks_.emplace_back(config, root.scope(concat("encoder.layer.", i)));
    }
    if (!settings.get<bool>(kScores)) return;
    head_.push_back(dense(root, "pooler.dense", config.width, config.width));
    head_.push_back(dense(root, "classifier", config.width, 1));
  }

  [[nodiscard]] Tensor stream(const Tensor& ids, const Pass& pass) const override {
    const Tensor types = pass.token_types.defined() ? types_.table().take(pass.token_types)
                                                    : types_.table().rows(0, 1).dense();
    Tensor x = norm_(tokens_.embed(ids, pass) + ops::widen(types) +
                     ops::widen(positions_.table().take(pass.positions(ids))));
    for (const Block& block : blocks_) x = block(x, pass);
    return x;
  }

  [[nodiscard]] Tensor normalize(const Tensor& stream) const override { return stream; }

  [[nodiscard]] Tensor classify(const Tensor& pooled) const override {
    return head_.at(1)(tanh(head_.at(0)(pooled)[0]))[0];
  }

  [[nodiscard]] const TokenTable& classifier() const override { refuse_to_generate("bert"); }
  [[nodiscard]] std::vector<State> states() const override { return {}; }

 private:
  TokenTable tokens_;
  nn::Embedding positions_;
  nn::Embedding types_;
  nn::LayerNorm norm_;
  std::vector<Block> blocks_;
  std::vector<nn::Projections> head_;
};

class BertFamily final : public Family {
 public:
  BertFamily()
      : Family({.name = "bert",
                .model_types = {"bert"},
                .class_name = "BertModel",
                .gguf_name = "bert",
                .settings = {{kTokenTypes, std::int64_t{2}}, {kScores, false}},
                .roles = {{"embeddings.word_embeddings", "token_embd"},
                          {"embeddings.position_embeddings", "position_embd"},
                          {"embeddings.token_type_embeddings", "token_types"},
                          {"embeddings.LayerNorm", "token_embd_norm"},
                          {"attention.self.query", "attn_q"},
                          {"attention.self.key", "attn_k"},
                          {"attention.self.value", "attn_v"},
                          {"attention.output.dense", "attn_output"},
                          {"attention.output.LayerNorm", "attn_output_norm"},
                          {"intermediate.dense", "ffn_up"},
                          {"output.dense", "ffn_down"},
                          {"output.LayerNorm", "layer_output_norm"},
                          {"pooler.dense", "cls"},
                          {"classifier", "cls.output"}},
                .embedding = "embeddings.word_embeddings.weight",
                .blocks = "encoder.layer.",
                .is_encoder = true}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    require_supported(json, source, "hidden_act", {"gelu"});
    require_supported(json, source, "position_embedding_type", {"absolute"});
    require_supported(json, source, "quantization_config", {nullptr});
    require_supported(json, source, "is_decoder", {false});
    ModelConfig config{.architecture = "bert",
                       .layers = json.get<std::int64_t>("num_hidden_layers"),
                       .heads = json.get<std::int64_t>("num_attention_heads"),
                       .width = json.get<std::int64_t>("hidden_size"),
                       .hidden = json.get<std::int64_t>("intermediate_size"),
                       .context = json.get<std::int64_t>("max_position_embeddings"),
                       .vocabulary = json.get<std::int64_t>("vocab_size"),
                       .norm_epsilon = json.get("layer_norm_eps", 1e-12F)};
    const auto classes = json.get("architectures", std::vector<std::string>());
    const bool scores = std::ranges::count(classes, kScoringClass) > 0;
    if (scores && (!json.find("id2label") || json.at("id2label").members().size() != 1)) {
      fail(ErrorKind::Unsupported, source, " describes a classifier with several labels, which ",
           "Weft does not support; use a reranker, which has one.");
    }
    read_settings(json.set(kScores, scores), config);
    return config;
  }

  [[nodiscard]] Json to_json(const ModelConfig& config) const override {
    const Json settings = settings_of(config);
    Json json = Json::object({{"num_hidden_layers", config.layers},
                              {"num_attention_heads", config.heads},
                              {"hidden_size", config.width},
                              {"intermediate_size", config.mlp_width()},
                              {"max_position_embeddings", config.context},
                              {"layer_norm_eps", config.norm_epsilon},
                              {"hidden_act", "gelu"},
                              {kTokenTypes, settings.at(kTokenTypes)}});
    if (!settings.get<bool>(kScores)) return json;
    return json.add("architectures", Json::array({kScoringClass}))
        .add("id2label", Json::object({{"0", "LABEL_0"}}));
  }

  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    const Gguf& file = keys.file();
    ModelConfig config{
        .architecture = "bert",
        .layers = keys.needed_integer("block_count"),
        .heads = keys.needed_integer("attention.head_count"),
        .width = keys.needed_integer("embedding_length"),
        .hidden = keys.needed_integer("feed_forward_length"),
        .context = keys.needed_integer("context_length"),
        .norm_epsilon = static_cast<float>(keys.needed_number("attention.layer_norm_epsilon"))};
    const bool scores = file.find("cls.output.weight") != nullptr;
    if (scores && !file.find("cls.weight")) {
      fail(ErrorKind::Unsupported, file.source(),
           " lacks the reranker's pooler, which llama.cpp's ",
           "converter drops, so its scores would be wrong; convert the model with weft convert.");
    }
    const Shape& types = file.at("token_types.weight").shape;
    set(config, kTokenTypes, types.size() == 2 ? types[0] : 1);
    set(config, kScores, scores);
    return config;
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    const Json settings = settings_of(config);
    header.set_number("attention.layer_norm_epsilon", static_cast<double>(config.norm_epsilon));
    header.set_flag("attention.causal", false);
    header.metadata.set_integer("tokenizer.ggml.token_type_count",
                                settings.get<std::int64_t>(kTokenTypes));
  }

  void validate(const ModelConfig& config) const override {
    require_size("number of token types", settings_of(config).get<std::int64_t>(kTokenTypes),
                 limits::kHeads);
    require(config.kv_head_count() == config.heads && config.head_size == 0 && config.window == 0 &&
                config.tied_head,
            "BERT has no grouped heads, head size, window or head for tokens.");
  }

  [[nodiscard]] std::unique_ptr<Architecture> build(const ModelConfig& config,
                                                    const nn::Parameters& parameters,
                                                    bool for_training) const override {
    if (for_training) refuse_to_generate("bert");
    return std::make_unique<Bert>(config, settings_of(config), parameters);
  }

  /// A model with a head has the encoder in a scope, and the oldest files have other names for a
  /// norm's parameters.
  [[nodiscard]] std::vector<Placement> placements(const ModelConfig& config,
                                                  const nn::ParameterSpec& spec,
                                                  FileFormat format) const override {
    std::vector<Placement> all = Family::placements(config, spec, format);
    if (format == FileFormat::Gguf || spec.name.starts_with("classifier.")) return all;
    const Placement plain = all[0];
    all.insert(settings_of(config).get<bool>(kScores) ? all.begin() : all.end(),
               plain.named("bert." + spec.name));
    const std::string old = text::replace_all(
        text::replace_all(spec.name, "Norm.weight", "Norm.gamma"), "Norm.bias", "Norm.beta");
    all.insert(all.end(), {plain.named(old), plain.named("bert." + old)});
    return all;
  }

  [[nodiscard]] bool may_skip(const ModelConfig& /*config*/,
                              std::string_view tensor) const override {
    if (tensor.starts_with("bert.")) tensor.remove_prefix(5);
    return tensor == "embeddings.position_ids" || tensor.starts_with("pooler.") ||
           tensor.starts_with("cls.predictions.") || tensor.starts_with("cls.seq_relationship.");
  }
};

}  // namespace

void add_bert(Families& all) { all.push_back(std::make_unique<BertFamily>()); }

}  // namespace weft::models
