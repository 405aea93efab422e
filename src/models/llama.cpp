#include "models/llama.h"

#include <weft/rope.h>
#include <weft/transforms.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/fail.h"
#include "models/llama_config.h"
#include "nn/attention_weights.h"

namespace weft::models {
namespace {

constexpr float kDeviation = 0.02F;

/// Of the projections that add to the residual stream.
float output_deviation(const ModelConfig& config) {
  return config.zero_init_outputs ? 0 : kDeviation;
}

/// Grouped-query attention with rotary positions.
class Attention {
 public:
  Attention(const ModelConfig& config, const nn::Parameters& scope, bool joined,
            std::uint32_t layer)
      : layer_(layer),
        head_size_(config.head_width()),
        window_(window_of(config, layer)),
        qkv_(scope, config.width,
             {{"q_proj", config.heads * head_size_},
              {"k_proj", config.kv_head_count() * head_size_},
              {"v_proj", config.kv_head_count() * head_size_}},
             {.bias = has_qkv_bias(config), .joined = joined, .deviation = kDeviation}),
        output_(scope, config.heads * head_size_, {{"o_proj", config.width}},
                {.bias = config.attention_bias, .deviation = output_deviation(config)}) {
    if (!has_qk_norm(config)) return;
    for (const char* name : {"q_norm", "k_norm"}) {
      head_norms_.emplace_back(scope.scope(name), head_size_, config.norm_epsilon);
    }
  }

  Tensor operator()(const Tensor& x, const Tensor& rotation, const Pass& pass,
                    const nn::Dropout& dropout) const {
    Tensors qkv = qkv_(x);
    for (Tensor& part : qkv) part = reshape(part, {x.size(0), x.size(1), -1, head_size_});
    for (std::size_t i = 0; i < head_norms_.size(); ++i) qkv[i] = head_norms_[i](qkv[i]);
    if (pass.activations) {
      pass.activations->attention.push_back(
          nn::attention_weights(rope(qkv[0], rotation), rope(qkv[1], rotation), window_));
    }
    const Tensor heads = pass.cache
                             ? cached_attention(qkv[0], qkv[1], qkv[2], rotation,
                                                pass.cache->layer(layer_), pass.layout, window_)
                             : attention(rope(qkv[0], rotation), rope(qkv[1], rotation), qkv[2],
                                         {.window = window_,
                                          .sequence_ids = pass.sequence_ids,
                                          .dropout = dropout.rate,
                                          .dropout_key = dropout.key});
    return output_(reshape(heads, {x.size(0), x.size(1), -1}))[0];
  }

 private:
  std::uint32_t layer_;
  std::int64_t head_size_;
  std::int64_t window_;
  nn::Projections qkv_;
  nn::Projections output_;
  std::vector<nn::RmsNorm> head_norms_;  ///< For the queries and the keys, or none.
};

/// down(silu(gate x) · up x), from "GLU Variants Improve Transformer" (Shazeer, 2020).
class SwiGlu {
 public:
  SwiGlu(const ModelConfig& config, const nn::Parameters& scope, bool joined)
      : expand_(scope, config.width,
                {{"gate_proj", config.mlp_width()}, {"up_proj", config.mlp_width()}},
                {.joined = joined, .deviation = kDeviation}),
        contract_(scope, config.mlp_width(), {{"down_proj", config.width}},
                  {.deviation = output_deviation(config)}) {}

  Tensor operator()(const Tensor& x) const {
    const Tensors gate_and_up = expand_(x);
    return contract_(silu(gate_and_up[0]) * gate_and_up[1])[0];
  }

 private:
  nn::Projections expand_;
  nn::Projections contract_;
};

class Block {
 public:
  Block(const ModelConfig& config, const nn::Parameters& scope, bool joined, std::uint32_t layer)
      : layer_(layer),
        attention_norm_(scope.scope("input_layernorm"), config.width, config.norm_epsilon),
        attention_(config, scope.scope("self_attn"), joined, layer),
        mlp_norm_(scope.scope("post_attention_layernorm"), config.width, config.norm_epsilon),
        mlp_(config, scope.scope("mlp"), joined) {}

  Tensor operator()(Tensor x, const Tensor& rotation, const Pass& pass) const {
    const auto dropout = [&](std::uint32_t use) { return pass.dropout.site(3 * layer_ + use); };
    if (pass.activations) pass.activations->hidden.push_back(x);
    x = x + dropout(2)(attention_(attention_norm_(x), rotation, pass, dropout(1)));
    return x + dropout(3)(mlp_(mlp_norm_(x)));
  }

 private:
  std::uint32_t layer_;
  nn::RmsNorm attention_norm_;
  Attention attention_;
  nn::RmsNorm mlp_norm_;
  SwiGlu mlp_;
};

class Llama final : public Architecture {
 public:
  Llama(const ModelConfig& config, const nn::Parameters& root, bool joined)
      : dimensions_{config.layers, config.kv_head_count(), config.head_width()},
        frequencies_(config.rope.frequencies(config.head_width())),
        magnitude_(static_cast<float>(config.rope.magnitude())),
        tokens_(root, "model.embed_tokens", config.vocabulary, config.width),
        final_norm_(root.scope("model.norm"), config.width, config.norm_epsilon) {
    for (std::uint32_t i = 0; i < config.layers; ++i) {
      blocks_.emplace_back(config, root.scope(concat("model.layers.", i)), joined, i);
    }
    if (!config.tied_head) head_.emplace(root, kHeadScope, config.vocabulary, config.width);
  }

  [[nodiscard]] Tensor stream(const Tensor& ids, const Pass& pass) const override {
    const Tensor rotation = rope_rotation(pass.positions(ids), frequencies_, magnitude_);
    Tensor x = pass.dropout.site(0)(tokens_.embed(ids));
    for (const Block& block : blocks_) {
      const auto apply = [&](const Tensor& input) { return block(input, rotation, pass); };
      x = pass.recompute ? recompute(apply, x) : apply(x);
    }
    return x;
  }

  [[nodiscard]] Tensor normalize(const Tensor& stream) const override {
    return final_norm_(stream);
  }
  [[nodiscard]] const TokenTable& classifier() const override { return head_ ? *head_ : tokens_; }
  [[nodiscard]] nn::KvCache::Dimensions cache_dimensions() const override { return dimensions_; }

 private:
  nn::KvCache::Dimensions dimensions_;
  std::vector<double> frequencies_;
  float magnitude_;
  TokenTable tokens_;
  nn::RmsNorm final_norm_;
  std::vector<Block> blocks_;
  std::optional<TokenTable> head_;
};

}  // namespace

std::unique_ptr<Architecture> llama(const ModelConfig& config, const nn::Parameters& parameters,
                                    bool joined) {
  return std::make_unique<Llama>(config, parameters, joined);
}

bool llama_may_skip(std::string_view tensor) {
  // Parts that lie beside the language model, and that its logits do not depend on. They see
  // images, draft later tokens, or give reinforcement learning its values.
  constexpr auto kOtherParts = std::to_array<std::string_view>(
      {"vision_tower.", "vision_model.", "visual.", "multi_modal_projector.", "mm_projector.",
       "mtp.", "mtp_layers.", "medusa_head.", "v_head."});
  // Older versions of transformers stored the tables that follow from RoPE's settings.
  constexpr auto kTables = std::to_array<std::string_view>(
      {"rotary_emb.inv_freq", "rotary_emb.cos_cached", "rotary_emb.sin_cached"});
  if (tensor.starts_with("model.")) tensor.remove_prefix(tensor.find('.') + 1);
  return std::ranges::any_of(kOtherParts, [&](auto part) { return tensor.starts_with(part); }) ||
         std::ranges::any_of(kTables, [&](auto table) { return tensor.ends_with(table); });
}

}  // namespace weft::models
