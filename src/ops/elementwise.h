#pragma once

#include <weft/ops.h>

#include "graph/op.h"
#include "ops/scalar.h"

namespace weft::ops {

/// Applies a function to inputs of one shape, and gives elements of `dtype`.
struct Elementwise final : graph::Op {
  Elementwise(Scalar function, DType dtype) : function(function), dtype(dtype) {}
  Scalar function;
  DType dtype;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

/// Applies a function of two arguments, after promoting and broadcasting them.
[[nodiscard]] Tensor binary(Scalar function, const Operand& a, const Operand& b);

/// Whether `x` is the result of a conversion from `from` to `to`.
[[nodiscard]] bool is_conversion(const Tensor& x, DType from, DType to);

}  // namespace weft::ops
