#pragma once

#include <weft/language_model.h>
#include <weft/nn.h>

#include "models/token_table.h"
#include "nn/kv_cache.h"

namespace weft::models {

/// How tokens go through a model: alone, as in training, or after those in a KV cache.
struct Pass {
  nn::Dropout dropout{};
  bool recompute = false;
  /// If set, the tokens are stored here, at the places that `layout` gives.
  const nn::KvCache* cache = nullptr;
  CacheLayout layout{};
  Tensor sequence_ids{};      ///< As in `LossOptions`.
  Tensor packed_positions{};  ///< Its `positions`.
  /// If set, each block adds its input and its attention's weights.
  Activations* activations = nullptr;

  /// Whether the tokens of every row have the positions 0, 1, 2 and so on.
  [[nodiscard]] bool counts_from_zero() const { return cache == nullptr && !packed_positions; }
  /// The i32 positions of `ids` [B, T]: [1, T] if the pass `counts_from_zero`, and else [B, T].
  [[nodiscard]] Tensor positions(const Tensor& ids) const;
};

/// A decoder-only transformer, as training and generation see it.
class Architecture {
 public:
  virtual ~Architecture() = default;

  /// The residual stream [B, T, C] after the last block, for i32 `ids` [B, T].
  [[nodiscard]] virtual Tensor stream(const Tensor& ids, const Pass& pass) const = 0;
  /// The final norm. It is apart so that a caller can first pick the rows that it needs.
  [[nodiscard]] virtual Tensor normalize(const Tensor& stream) const = 0;
  /// The table whose rows turn the normalised stream into logits.
  [[nodiscard]] virtual const TokenTable& classifier() const = 0;
  [[nodiscard]] virtual nn::KvCache::Dimensions cache_dimensions() const = 0;

  /// The logits [..., classes] of the first `classes` tokens, from a stream [..., C].
  [[nodiscard]] Tensor logits(const Tensor& stream, std::int64_t classes) const;
};

/// Builds the network that `config` describes, which declares its parameters.
[[nodiscard]] std::unique_ptr<Architecture> build(const ModelConfig& config,
                                                  const nn::Parameters& parameters,
                                                  bool for_training);

/// What a model for inference asks of its source, in order. It takes no memory for the weights.
[[nodiscard]] std::vector<nn::ParameterSpec> parameter_specs(const ModelConfig& config);

/// Whether a tensor of this name in transformers is known to have no effect on the logits, so that
/// a file may hold it though the network does not ask for it.
[[nodiscard]] bool may_skip(const ModelConfig& config, std::string_view tensor);

}  // namespace weft::models
