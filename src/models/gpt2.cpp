#include "models/gpt2.h"

#include <weft/transforms.h>

#include <cmath>
#include <optional>

#include "base/fail.h"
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
      return pass.cache ? attention_(y, pass.cache->layer(index_), pass.layout)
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
      : dimensions_{config.layers, config.heads, config.width / config.heads},
        tokens_(root, "transformer.wte", config.vocabulary, config.width),
        positions_(root.scope("transformer.wpe"), config.context, config.width, kDeviation),
        final_norm_(root.scope("transformer.ln_f"), config.width, config.norm_epsilon) {
    for (std::uint32_t i = 0; i < config.layers; ++i) {
      blocks_.emplace_back(config, root.scope(concat("transformer.h.", i)), layout, i);
    }
    if (!config.tied_head) head_.emplace(root, kHeadScope, config.vocabulary, config.width);
  }

  [[nodiscard]] Tensor stream(const Tensor& ids, const Pass& pass) const override {
    const Tensor places = pass.counts_from_zero() ? positions_.table().rows(0, ids.size(1)).dense()
                                                  : positions_(pass.positions(ids));
    // The residual stream is never narrower than f32, whatever the weights are.
    Tensor x = pass.dropout.site(0)(tokens_.embed(ids) + ops::widen(places));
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
  [[nodiscard]] nn::KvCache::Dimensions cache_dimensions() const override { return dimensions_; }

 private:
  nn::KvCache::Dimensions dimensions_;
  TokenTable tokens_;
  nn::Embedding positions_;
  nn::LayerNorm final_norm_;
  std::vector<Block> blocks_;
  std::optional<TokenTable> head_;
};

}  // namespace

std::unique_ptr<Architecture> gpt2(const ModelConfig& config, const nn::Parameters& parameters,
                                   nn::WeightLayout layout) {
  return std::make_unique<Gpt2>(config, parameters, layout);
}

bool gpt2_may_skip(std::string_view tensor) {
  // Older versions of transformers stored the causal mask, under names that look like a bias's.
  const bool is_mask = tensor.ends_with(".attn.bias") || tensor.ends_with(".attn.masked_bias");
  return is_mask || tensor.starts_with("v_head.") || tensor.starts_with("multiple_choice_head.");
}

}  // namespace weft::models
