#pragma once

#include <cstdint>

#include "graph/op.h"

namespace weft::ops {

/// logits [R, W], i32 targets [R]
/// → losses [R] in f32 or f64, and slopes [R, W] of `slope_type`: slope_scale · (softmax -
/// one-hot), from which the gradient is a product.
///
/// Only the first `classes` columns take part; the rest pad rows to an aligned width, and their
/// slopes are zero. A row whose target is not a class has zero loss and zero slopes.
struct CrossEntropy final : graph::Op {
  CrossEntropy(std::int64_t classes, DType slope_type, float slope_scale)
      : classes(classes), slope_type(slope_type), slope_scale(slope_scale) {}
  std::int64_t classes;
  DType slope_type;
  float slope_scale;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

}  // namespace weft::ops
