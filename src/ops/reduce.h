#pragma once

#include <cstdint>

#include "graph/op.h"

namespace weft::ops {

enum class Reduction : std::uint8_t { Sum, Max, Min, ArgMax };

/// [outer, length, inner] → [outer, inner]. The result has the input's type, except that halves
/// give f32 and `ArgMax` gives the i32 index of the first largest element. The input is never bool.
struct Reduce final : graph::Op {
  explicit Reduce(Reduction reduction) : reduction(reduction) {}
  Reduction reduction;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

}  // namespace weft::ops
