#pragma once

#include "graph/op.h"
#include "ops/leeway.h"

namespace weft::ops {

/// a [..., M, K], b [..., K, N] → [..., M, N], with equal leading axes. Each operand is a half or
/// f32 and the result f32, or all three are f64.
struct Matmul final : graph::Op {
  explicit Matmul(Leeway leeway = Leeway::None) : leeway(leeway) {}
  Leeway leeway;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

}  // namespace weft::ops
