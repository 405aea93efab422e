#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "graph/op.h"
#include "ops/packed.h"

namespace weft::ops {

/// What is added to a few columns of a tensor [..., V].
struct ColumnOffsets {
  std::vector<std::int32_t> columns{};  ///< Distinct, in any order.
  Tensor values{};                      ///< [..., columns]
};

/// Offsets for columns that `x` lacks are left out.
[[nodiscard]] Tensor add_to_columns(const Tensor& x, const ColumnOffsets& offsets);

/// cap · tanh(logits / cap), which keeps them within ±cap. A `cap` of 0 is none.
[[nodiscard]] Tensor soft_capped(const Tensor& logits, float cap);

/// x [R, C], weight [V, C], i32 targets [R] → the summed loss, and its gradients for x and for the
/// weight, all in f32 or f64. See `weft::classifier_loss`. With a `packing`, the weight is u32 rows
/// [V, words], and its gradient is no output. With `columns`, a last input [R, columns] is added to
/// those of the logits, and its gradient is a last output.
///
/// No backend has a kernel for it. Its composite takes the gradients from each chunk of logits
/// while that exists; where they are not needed, they are removed as dead code.
struct ClassifierLoss final : graph::Op {
  ClassifierLoss(Precision precision, std::uint64_t chunk_bytes,
                 std::optional<Packing> packing = {}, std::vector<std::int32_t> columns = {},
                 float cap = 0)
      : precision(precision),
        chunk_bytes(chunk_bytes),
        packing(std::move(packing)),
        columns(std::move(columns)),
        cap(cap) {}
  Precision precision;
  std::uint64_t chunk_bytes;  ///< The most that the logits of one chunk may take.
  std::optional<Packing> packing;
  std::vector<std::int32_t> columns;
  float cap;  ///< As in `soft_capped`.

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// `weft::classifier_loss` with offsets on some logits. With a `packing`, the weight stays
/// quantised in both passes.
[[nodiscard]] Tensor classifier_loss(const Tensor& x, const Tensor& weight,
                                     const std::optional<Packing>& packing, const Tensor& targets,
                                     const ColumnOffsets& offsets = {}, float cap = 0);

}  // namespace weft::ops
