#pragma once

#include "gpu/kernels/lowering.h"
#include "ops/attention.h"

namespace weft::gpu {

/// The vector of one head at one position: plain floats, or the bytes of a KV cache in Q8_0. What
/// lies beyond it loads as zero.
class HeadRow {
 public:
  HeadRow(Operand floats) : stored_(std::move(floats)) {}  // NOLINT(google-explicit-constructor)
  HeadRow(Operand words, ops::ByteHead bytes) : stored_(std::move(words)), bytes_(bytes) {}

  [[nodiscard]] HeadRow only_if(Bool condition) const;

  /// Four or eight elements, from a multiple of that, in vectors of four.
  [[nodiscard]] std::vector<F32> load_run(U32 element, int count) const;
  /// The same for eight in two parts: the loads, and then the arithmetic on what they gave.
  [[nodiscard]] std::vector<Expr> fetch(U32 element) const;
  [[nodiscard]] std::vector<F32> decode(const std::vector<Expr>& fetched) const;
  [[nodiscard]] U32 load_halves(U32 element, DType half) const;

  /// For floats.
  void store(U32 element, Expr values, Tie tie = Tie::ToEven) const {
    stored_.store(element, values, tie);
  }
  /// For bytes: the words and the scale of a `ByteGroup` that starts at `element`, or of one
  /// thread's share of it.
  void store_bytes(U32 element, const std::vector<U32>& words, F32 scale) const;

 private:
  [[nodiscard]] std::vector<Expr> fetch_bytes(U32 element, int count) const;

  Operand stored_;
  std::optional<ops::ByteHead> bytes_;
};

}  // namespace weft::gpu
