#pragma once

#include <weft/language_model.h>
#include <weft/nn.h>

namespace weft::models {

/// How tokens go through a model: alone, as in training, or after those in a KV cache.
struct Pass {
  nn::Dropout dropout{};
  bool recompute = false;
  /// If set, the tokens are stored here, at the places that `layout` gives.
  const nn::KvCache* cache = nullptr;
  CacheLayout layout{};

  /// The i32 positions [B, T] of T cached tokens per row.
  [[nodiscard]] Tensor positions(std::int64_t tokens) const;
};

/// A decoder-only transformer, as training and generation see it.
class Architecture {
 public:
  virtual ~Architecture() = default;

  /// The residual stream [B, T, C] after the last block, for i32 `ids` [B, T].
  [[nodiscard]] virtual Tensor stream(const Tensor& ids, const Pass& pass) const = 0;
  /// The final norm. It is apart so that a caller can first pick the rows that it needs.
  [[nodiscard]] virtual Tensor normalize(const Tensor& stream) const = 0;
  /// The matrix [V, C] whose rows turn the normalised stream into logits.
  [[nodiscard]] virtual Tensor classifier() const = 0;
  [[nodiscard]] virtual nn::KvCache::Dimensions cache_dimensions() const = 0;

  /// The logits [..., classes] of the first `classes` tokens, from a stream [..., C].
  [[nodiscard]] Tensor logits(const Tensor& stream, std::int64_t classes) const;
};

}  // namespace weft::models
