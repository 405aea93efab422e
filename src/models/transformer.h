#pragma once

#include <optional>
#include <variant>

#include "models/layers/attention.h"
#include "models/layers/convolution.h"
#include "models/layers/delta_net.h"
#include "models/layers/experts.h"

namespace weft::models {

/// One block: a layer that mixes tokens, and then one that takes each on its own.
struct LayerSpec {
  std::variant<AttentionSpec, DeltaNetSpec, GatedConvolutionSpec> mixer;
  std::variant<MlpSpec, ExpertsSpec> feed_forward;

  /// These throw if the block has a layer of another kind.
  [[nodiscard]] AttentionSpec& attention() { return std::get<AttentionSpec>(mixer); }
  [[nodiscard]] MlpSpec& mlp() { return std::get<MlpSpec>(feed_forward); }
};

/// One set of RoPE's frequencies.
struct Rotary {
  std::vector<double> frequencies;
  double magnitude = 1;
  /// If there are any, they serve a context that is longer than `Blueprint::short_context`.
  std::vector<double> long_frequencies{};
};

/// A network as data, which is what a family's settings resolve to.
struct Blueprint {
  /// The names of the norms around a layer. One without a name is not there.
  struct Norms {
    std::string_view before, after{};
  };

  std::vector<LayerSpec> layers;
  std::vector<Rotary> rotaries;
  std::int64_t short_context = 0;

  Norms mixer_norms{"input_layernorm"};
  Norms feed_forward_norms{"post_attention_layernorm"};
  std::string_view final_norm = "model.norm";
  bool norms_add_one = false;

  double embedding_scale = 1;
  double residual_scale = 1;  ///< On what each layer adds to the stream.
  LogitShaping logits{};
};

/// x + layer(x), with the layer between its norms. `make` declares it, after the first of those.
[[nodiscard]] Layer residual(const Site& block, const Blueprint::Norms& norms, double scale,
                             const std::function<Layer()>& make, std::uint32_t dropout_use);

/// The decoder of "LLaMA: Open and Efficient Foundation Language Models" (Touvron et al., 2023),
/// with whichever layers a blueprint names.
class Transformer : public Architecture {
 public:
  /// Builds the second half of a block, for a family that has more there than one layer.
  using FeedForwardMaker = std::function<Layer(const Site& block, const LayerSpec& spec)>;

  Transformer(const ModelConfig& config, const nn::Parameters& root, bool for_training,
              const Blueprint& blueprint, const FeedForwardMaker& make_feed_forward = {});

  [[nodiscard]] Tensor stream(const Tensor& ids, const Pass& pass) const override;
  [[nodiscard]] Tensor normalize(const Tensor& stream) const override {
    return final_norm_(stream);
  }
  [[nodiscard]] const TokenTable& classifier() const override { return head_ ? *head_ : tokens_; }
  [[nodiscard]] std::vector<State> states() const override { return states_; }
  [[nodiscard]] std::int64_t short_context() const override { return short_context_; }

 protected:
  // The steps of `stream`.
  [[nodiscard]] Flow start(const Tensor& ids, const Pass& pass) const;
  [[nodiscard]] Tensor embed(const Tensor& ids, const Flow& flow) const;
  /// `finish` may add to the block.
  [[nodiscard]] Tensor run_block(std::size_t layer, const Tensor& x, Flow& flow,
                                 const std::function<Tensor(const Tensor&)>& finish = {}) const;

 private:
  std::vector<Rotary> rotaries_;
  std::int64_t short_context_;
  double embedding_scale_;
  TokenTable tokens_;
  Norm final_norm_;
  std::vector<std::array<Layer, 2>> blocks_;
  std::optional<TokenTable> head_;
  std::vector<State> states_;
};

}  // namespace weft::models
