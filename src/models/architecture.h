#pragma once

#include <weft/language_model.h>
#include <weft/nn.h>

#include "models/cache.h"
#include "models/token_table.h"

namespace weft::models {

/// How tokens go through a model: alone, as in training, or after those in a cache.
struct Pass {
  nn::Dropout dropout{};
  bool recompute = false;
  /// If set, the tokens are stored here, in the blocks of `layout` and in the i32 `slots` [B].
  const Cache* cache = nullptr;
  CacheLayout layout{};
  Tensor slots{};
  /// If set, a lone row's result is needed only at this i32 place [1], and may come without the
  /// rest.
  Tensor wanted_token{};
  /// How long the sequences may become, which a model may adapt its positions to. 0 takes the
  /// number of the tokens.
  std::int64_t context = 0;
  Tensor sequence_ids{};      ///< As in `LossOptions`.
  Tensor packed_positions{};  ///< Its `positions`.
  Tensor token_types{};  ///< For an encoder: i32 [B, T], which tells two texts of a pair apart.
  /// If set, each block adds its input and its attention's weights.
  Activations* activations = nullptr;

  /// Whether the tokens of every row have the positions 0, 1, 2 and so on.
  [[nodiscard]] bool counts_from_zero() const {
    return cache == nullptr && !packed_positions.defined();
  }
  /// The i32 positions of `ids` [B, T]: [1, T] if the pass `counts_from_zero`, and else [B, T].
  [[nodiscard]] Tensor positions(const Tensor& ids) const;
};

/// A network, as training, generation and embedding see it.
class Architecture {
 public:
  virtual ~Architecture() = default;

  /// The residual stream [B, T, C] after the last block, for i32 `ids` [B, T].
  [[nodiscard]] virtual Tensor stream(const Tensor& ids, const Pass& pass) const = 0;
  /// The final norm. It is apart so that a caller can first pick the rows that it needs.
  [[nodiscard]] virtual Tensor normalize(const Tensor& stream) const = 0;
  /// The table whose rows turn the normalised stream into logits.
  [[nodiscard]] virtual const TokenTable& classifier() const = 0;
  /// What its layers keep in a cache.
  [[nodiscard]] virtual std::vector<State> states() const = 0;
  /// For a reranker: the scores [N, 1] of its first tokens' states [N, C].
  [[nodiscard]] virtual Tensor classify(const Tensor& pooled) const { return pooled; }
  /// If positive, a longer `Pass::context` changes what the model computes for every token.
  [[nodiscard]] virtual std::int64_t short_context() const { return 0; }

  /// The logits [..., classes] of the first `classes` tokens, from a stream [..., C].
  [[nodiscard]] Tensor logits(const Tensor& stream, std::int64_t classes) const;
};

/// Builds the network that `config` describes, which declares its parameters.
[[nodiscard]] std::unique_ptr<Architecture> build(const ModelConfig& config,
                                                  const nn::Parameters& parameters,
                                                  bool for_training);

/// What a model for inference asks of its source, in order. It needs no device.
[[nodiscard]] std::vector<nn::ParameterSpec> parameter_specs(const ModelConfig& config);

/// Whether a parameter is one matrix of each expert, [experts, out, in].
[[nodiscard]] inline bool is_experts(const nn::ParameterSpec& spec) {
  return spec.shape.size() == 3 && spec.name.ends_with("_proj");
}

}  // namespace weft::models
