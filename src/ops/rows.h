#pragma once

#include <cstdint>

#include "graph/op.h"

namespace weft::ops {

/// table [V, C], i32 ids [R] → [R, C] of the table's type. An id outside the table gives zeros.
struct TakeRows final : graph::Op {
  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// i32 ids [R], updates [R, C] → [rows, C], in f32 or f64: row v is the sum, in order, of the
/// updates whose id is v. The composite is a product with a one-hot matrix, or a `ScatterAdd`.
struct SumRows final : graph::Op {
  explicit SumRows(std::int64_t rows) : rows(rows) {}
  std::int64_t rows;

  /// Whether the composite is that product.
  [[nodiscard]] bool suits_product(const graph::Type& updates) const;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// `table` with row `ids[i]` replaced by `rows[i]`. Negative ids are skipped.
[[nodiscard]] Tensor with_rows(const Tensor& table, const Tensor& ids, const Tensor& rows);

}  // namespace weft::ops
