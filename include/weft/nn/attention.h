#pragma once

#include <weft/nn.h>
#include <weft/rope.h>

#include <cstdint>
#include <vector>

namespace weft::nn {

/// The settings of `Attention`.
struct AttentionLayerOptions {
  std::int64_t heads = 1;  ///< Of the queries.
  /// Of the keys and values, each of which serves several heads of queries. 0 takes `heads`.
  std::int64_t kv_heads = 0;
  std::int64_t head_size = 0;  ///< 0 takes the width over `heads`.
  std::int64_t memory_width =
      0;               ///< Of the sequence that gives keys and values. 0 takes the width.
  bool bias = false;   ///< Whether the four projections have one.
  bool causal = true;  ///< Within one sequence. Attention to a memory never is.
  /// If positive, RoPE turns queries and keys within one sequence, pair i of a head at the
  /// frequency base^(-2i / head size). It is usually 10,000.
  double rope_base = 0;
  RopePairing rope_pairing = RopePairing::Halves;
};

/// What a call of `Attention` takes beside its input.
struct AttentionInputs {
  Tensor memory{};     ///< [B, S, memory width]: another sequence to attend to.
  Tensor mask{};       ///< As in `AttentionOptions`.
  Tensor positions{};  ///< For RoPE: i32 [B or 1, T]. By default they count from 0.
  Dropout dropout{};   ///< Of the attention weights.
};

/// Attention with grouped heads and rotary positions, within a sequence or to another.
class WEFT_API Attention {
 public:
  /// Declares "q_proj", "k_proj", "v_proj" and "o_proj", as Llama has them in transformers.
  Attention(const Parameters& parameters, std::int64_t width, const AttentionLayerOptions& options);

  /// x [B, T, width] as [B, T, width].
  [[nodiscard]] Tensor operator()(const Tensor& x, const AttentionInputs& inputs = {}) const;
  /// For decoding: stores x's keys and values in `cache`, and attends causally to all there, as
  /// `cached_attention` does.
  [[nodiscard]] Tensor operator()(const Tensor& x, const Variable& cache,
                                  const CacheLayout& layout) const;

 private:
  /// The queries, keys and values. Without `positions` they are not turned.
  [[nodiscard]] Tensors heads_of(const Tensor& x, const Tensor& memory,
                                 const Tensor& positions) const;

  AttentionLayerOptions options_;
  Projections queries_;
  Projections keys_and_values_;
  Projections output_;
};

}  // namespace weft::nn
