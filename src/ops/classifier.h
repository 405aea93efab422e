#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "graph/op.h"
#include "ops/packed.h"

namespace weft::ops {

/// x [R, C], weight [V, C], i32 targets [R] → the summed loss, and its gradients for x and for the
/// weight, all in f32 or f64. See `weft::classifier_loss`. With a `packing`, the weight is u32 rows
/// [V, words], and its gradient is no output.
///
/// No backend has a kernel for it. Its composite takes the gradients from each chunk of logits
/// while that exists; where they are not needed, they are removed as dead code.
struct ClassifierLoss final : graph::Op {
  ClassifierLoss(Precision precision, std::uint64_t chunk_bytes,
                 std::optional<Packing> packing = {})
      : precision(precision), chunk_bytes(chunk_bytes), packing(std::move(packing)) {}
  Precision precision;
  std::uint64_t chunk_bytes;  ///< The most that the logits of one chunk may take.
  std::optional<Packing> packing;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// `weft::classifier_loss` with a weight that stays quantised in both passes.
[[nodiscard]] Tensor classifier_loss(const Tensor& x, const QuantizedMatrix& weight,
                                     const Tensor& targets);

}  // namespace weft::ops
