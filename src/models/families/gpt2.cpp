// GPT-2, from "Language Models are Unsupervised Multitask Learners" (Radford et al., 2019).

#include <weft/transforms.h>

#include <cmath>
#include <optional>

#include "base/fail.h"
#include "models/config_file.h"
#include "models/families/list.h"
#include "ops/common.h"

namespace weft::models {
namespace {

constexpr float kDeviation = 0.02F;

/// A projection that adds to the residual stream starts smaller, by the root of their number, so
/// that the stream's variance does not grow with depth.
nn::LinearOptions residual(const ModelConfig& config, nn::WeightLayout layout) {
  const auto additions = static_cast<float>(2 * config.layers);
  return {.layout = layout, .deviation = kDeviation / std::sqrt(additions)};
}

nn::SelfAttention self_attention(const ModelConfig& config, const nn::Parameters& scope,
                                 nn::WeightLayout layout) {
  const std::int64_t width = config.width;
  return {nn::Linear(scope.scope("c_attn"), width, 3 * width,
                     {.layout = layout, .deviation = kDeviation}),
          nn::Linear(scope.scope("c_proj"), width, width, residual(config, layout)), config.heads};
}

class Block {
 public:
  Block(const ModelConfig& config, const nn::Parameters& scope, nn::WeightLayout layout,
        std::uint32_t index)
      : index_(index),
        attention_norm_(scope.scope("ln_1"), config.width, config.norm_epsilon),
        attention_(self_attention(config, scope.scope("attn"), layout)),
        mlp_norm_(scope.scope("ln_2"), config.width, config.norm_epsilon),
        expand_(scope.scope("mlp.c_fc"), config.width, config.mlp_width(),
                {.layout = layout, .deviation = kDeviation}),
        contract_(scope.scope("mlp.c_proj"), config.mlp_width(), config.width,
                  residual(config, layout)) {}

  Tensor operator()(Tensor x, const Pass& pass) const {
    const auto dropout = [&](std::uint32_t use) { return pass.dropout.site(3 * index_ + use); };
    const auto attend = [&](const Tensor& y) {
      if (pass.activations) pass.activations->attention.push_back(attention_.weights(y));
      return pass.cache ? attention_(y, (*pass.cache)[index_], pass.layout)
                        : attention_(y, dropout(1), pass.sequence_ids);
    };
    if (pass.activations) pass.activations->hidden.push_back(x);
    x = x + dropout(2)(attend(attention_norm_(x)));
    return x + dropout(3)(contract_(gelu(expand_(mlp_norm_(x)))));
  }

 private:
  std::uint32_t index_;
  nn::LayerNorm attention_norm_;
  nn::SelfAttention attention_;
  nn::LayerNorm mlp_norm_;
  nn::Linear expand_;
  nn::Linear contract_;
};

class Gpt2 final : public Architecture {
 public:
  Gpt2(const ModelConfig& config, const nn::Parameters& root, nn::WeightLayout layout)
      : states_(config.layers, {.shape = {config.heads, config.width / config.heads}}),
        tokens_(root, "transformer.wte", TokenTable::first_use(config.tied_head), config.vocabulary,
                config.width),
        positions_(root.scope("transformer.wpe"), config.context, config.width, kDeviation),
        final_norm_(root.scope("transformer.ln_f"), config.width, config.norm_epsilon) {
    for (std::uint32_t i = 0; i < config.layers; ++i) {
      blocks_.emplace_back(config, root.scope(concat("transformer.h.", i)), layout, i);
    }
    if (!config.tied_head)
      head_.emplace(root, kHeadScope, TokenTable::Use::Head, config.vocabulary, config.width);
  }

  [[nodiscard]] Tensor stream(const Tensor& ids, const Pass& pass) const override {
    const Tensor places = pass.counts_from_zero() ? positions_.table().rows(0, ids.size(1)).dense()
                                                  : positions_.table().take(pass.positions(ids));
    // The residual stream is never narrower than f32, whatever the weights are.
    Tensor x = pass.dropout.site(0)(tokens_.embed(ids, pass) + ops::widen(places));
    for (const Block& block : blocks_) {
      const auto apply = [&](const Tensor& input) { return block(input, pass); };
      x = pass.recompute ? recompute(apply, x) : apply(x);
    }
    return x;
  }

  [[nodiscard]] Tensor normalize(const Tensor& stream) const override {
    return final_norm_(stream);
  }
  [[nodiscard]] const TokenTable& classifier() const override { return head_ ? *head_ : tokens_; }
  [[nodiscard]] std::vector<State> states() const override { return states_; }

 private:
  std::vector<State> states_;
  TokenTable tokens_;
  nn::Embedding positions_;
  nn::LayerNorm final_norm_;
  std::vector<Block> blocks_;
  std::optional<TokenTable> head_;
};

ModelConfig published(std::int64_t layers, std::int64_t heads, std::int64_t width) {
  constexpr std::int32_t kEndOfText = 50256;
  return {.layers = layers,
          .heads = heads,
          .width = width,
          .context = 1024,
          .vocabulary = 50257,
          .bos_id = kEndOfText,
          .eos_ids = {kEndOfText}};
}

class Gpt2Family final : public Family {
 public:
  Gpt2Family()
      : Family({.name = "gpt2",
                .model_types = {"gpt2"},
                .class_name = "GPT2LMHeadModel",
                .gguf_name = "gpt2",
                .roles = {{"transformer.wte", "token_embd"},
                          {"transformer.wpe", "position_embd"},
                          {"transformer.ln_f", "output_norm"},
                          {"ln_1", "attn_norm"},
                          {"attn.c_attn", "attn_qkv"},
                          {"attn.c_proj", "attn_output"},
                          {"ln_2", "ffn_norm"},
                          {"mlp.c_fc", "ffn_up"},
                          {"mlp.c_proj", "ffn_down"}},
                .embedding = "transformer.wte.weight",
                .blocks = "transformer.h.",
                .has_in_out_matrices = true,
                .dropout = 0.1}) {}

  [[nodiscard]] ModelConfig from_json(Json json, const std::string& source) const override {
    require_supported(json, source, "quantization_config", {nullptr});
    require_supported(json, source, "per_layer_config", {Json::object()});
    require_supported(json, source, "activation_function",
                      {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
    require_supported(json, source, "scale_attn_weights", {true});
    require_supported(json, source, "scale_attn_by_inverse_layer_idx", {false});
    require_supported(json, source, "add_cross_attention", {false});
    require_supported(json, source, "pruned_heads", {Json::object()});
    // transformers takes each size under its general name too, and lets that one override.
    const auto size = [&](std::string_view name, std::string_view general_name) {
      return json.get<std::int64_t>(json.find(general_name) ? general_name : name);
    };
    const bool old_names = !json.find("n_positions") && json.find("n_ctx");
    return {.layers = size("n_layer", "num_hidden_layers"),
            .heads = size("n_head", "num_attention_heads"),
            .width = size("n_embd", "hidden_size"),
            .hidden = json.get<std::int64_t>("n_inner", 0),
            .context = size(old_names ? "n_ctx" : "n_positions", "max_position_embeddings"),
            .vocabulary = json.get<std::int64_t>("vocab_size"),
            .norm_epsilon = json.get("layer_norm_epsilon", ModelConfig().norm_epsilon),
            .tied_head = json.get("tie_word_embeddings", true)};
  }

  [[nodiscard]] Json to_json(const ModelConfig& config) const override {
    return Json::object({
        {"n_layer", config.layers},
        {"n_head", config.heads},
        {"n_embd", config.width},
        {"n_inner", config.hidden > 0 ? Json(config.hidden) : Json()},
        {"n_positions", config.context},
        {"activation_function", "gelu_new"},
        {"layer_norm_epsilon", config.norm_epsilon},
    });
  }

  [[nodiscard]] ModelConfig from_gguf(const GgufKeys& keys) const override {
    const ModelConfig config{
        .layers = keys.needed_integer("block_count"),
        .heads = keys.needed_integer("attention.head_count"),
        .width = keys.needed_integer("embedding_length"),
        .hidden = keys.integer("feed_forward_length").value_or(0),
        .context = keys.needed_integer("context_length"),
        .norm_epsilon = static_cast<float>(keys.needed_number("attention.layer_norm_epsilon"))};
    keys.require_only("expert_count", 0);
    for (const char* name : {"attention.key_length", "attention.value_length"}) {
      keys.require_only(name, config.head_width());
    }
    return config;
  }

  void to_gguf(const ModelConfig& config, GgufHeader& header) const override {
    header.set_number("attention.layer_norm_epsilon", static_cast<double>(config.norm_epsilon));
  }

  void validate(const ModelConfig& config) const override {
    require(config.kv_head_count() == config.heads &&
                config.head_width() * config.heads == config.width && !config.attention_bias &&
                config.window == 0 && config.rope == RopeConfig() && !config.zero_init_outputs,
            "GPT-2 has no grouped heads, head size, optional bias, window, RoPE or outputs that "
            "start at zero; use the architecture llama.");
  }

  [[nodiscard]] std::unique_ptr<Architecture> build(const ModelConfig& config,
                                                    const nn::Parameters& parameters,
                                                    bool for_training) const override {
    return std::make_unique<Gpt2>(config, parameters,
                                  for_training ? nn::WeightLayout::InOut : nn::WeightLayout::OutIn);
  }

  [[nodiscard]] bool may_skip(const ModelConfig& /*config*/,
                              std::string_view tensor) const override {
    // Older versions of transformers stored the causal mask, under names that look like a bias's.
    const bool is_mask = tensor.ends_with(".attn.bias") || tensor.ends_with(".attn.masked_bias");
    return is_mask || tensor.starts_with("v_head.") || tensor.starts_with("multiple_choice_head.");
  }

  [[nodiscard]] std::vector<Preset> presets() const override {
    return {
        {"gpt2", published(12, 12, 768)},
        {"gpt2-medium", published(24, 16, 1024)},
        {"gpt2-large", published(36, 20, 1280)},
        {"gpt2-xl", published(48, 25, 1600)},
        {"char", {.layers = 6, .heads = 6, .width = 384, .context = 256, .vocabulary = 65}},
        {"char-small", {.layers = 4, .heads = 4, .width = 128, .context = 64, .vocabulary = 65}},
    };
  }
};

}  // namespace

void add_gpt2(Families& all) { all.push_back(std::make_unique<Gpt2Family>()); }

}  // namespace weft::models
