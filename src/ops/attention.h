#pragma once

#include <weft/ops.h>

#include <cstdint>

#include "base/arithmetic.h"
#include "graph/op.h"

namespace weft::ops {

/// A bias of this or less hides its key.
inline constexpr float kHidingBias = -1e30F;

/// See `weft::AttentionOptions`. Without a bias, every query sees at least one key. One that sees
/// none gives zeros, and 0 as its log-sum-exp.
///
/// With dropout, the weight of key s for query t of head h in row b is kept if
/// hash(hash(key, (b·H + h)·T + t), s) ≥ dropout_threshold(dropout).
struct AttentionSpec {
  bool causal = true;
  std::int64_t window = 0;
  float scale = 1;
  bool packed = false;
  float dropout = 0;
  bool biased = false;
};

/// q [B, T, H, D], k and v [B, S, G, D], all of one type; then a bias [B, H, T, S] in f32 or f64 if
/// biased; then i32 sequence ids [B, T] if packed; then a u32 key [] if there is dropout
/// → out [B, T, H, D] of q's type, and the log-sum-exp of each query's scaled scores [B, H, T] in
/// f32 or f64.
struct Attention final : graph::Op {
  explicit Attention(AttentionSpec spec) : spec(spec) {}
  AttentionSpec spec;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// q, k, v, out, log-sum-exp, dout; then the bias, the ids and the key as `Attention` has them
/// → dq, dk, dv, of q's type.
struct AttentionGradient final : graph::Op {
  explicit AttentionGradient(AttentionSpec spec) : spec(spec) {}
  AttentionSpec spec;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// How a KV cache in Q8_0 holds a head, whose size is a multiple of 8: as u32 words with four
/// signed bytes each, and then an f32 scale for each 32 of them, which keeps the range of bf16.
struct ByteHead {
  static constexpr int kGroup = 32;

  std::int64_t size = 0;

  [[nodiscard]] std::int64_t first_scale() const { return size / 4; }
  [[nodiscard]] std::int64_t groups() const { return ceil_div<std::int64_t>(size, kGroup); }
  [[nodiscard]] std::int64_t words() const {
    return round_up<std::int64_t>(first_scale() + groups(), 2);
  }
};

/// q [B, T, H, D], k and v [B, T, G, D], all of one type; cache [blocks, block size, 2, G, D] of
/// any floating type, or of u32 with a `ByteHead` in its last axis; i32 spans [B, 2]; i32 blocks
/// [B, N]; perhaps an f32 rotation [B, T, 2, P], by which `Rope` first turns q and k in the pairing
/// `Halves`; f32 sinks [H] if it has them → out [B, T, H, D] of q's type, and the cache with
/// k and v stored. See `weft::cached_attention`.
struct CachedAttention final : graph::Op {
  CachedAttention(std::int64_t window, float scale, bool has_sinks = false)
      : window(window), scale(scale), has_sinks(has_sinks) {}
  std::int64_t window;
  float scale;
  bool has_sinks;

  /// The index of the rotation among the inputs.
  static constexpr std::size_t kRotation = 6;
  [[nodiscard]] bool rotates(std::size_t inputs) const {
    return inputs > kRotation + (has_sinks ? 1 : 0);
  }

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
  [[nodiscard]] std::optional<graph::Overwrite> overwrite() const override;
};

// A sink is a score for each head that takes part in every softmax, but has no value. It lets a
// head attend to nothing. These are the public functions with such `sinks` [H], if there are any.

[[nodiscard]] Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v,
                               const AttentionOptions& options, const Tensor& sinks);
[[nodiscard]] Tensor cached_attention(const Tensors& qkv, const Tensor& rotation,
                                      const Variable& cache, const CacheLayout& layout,
                                      const AttentionOptions& options, const Tensor& sinks);

}  // namespace weft::ops
