#pragma once

#include <cstdint>
#include <utility>

#include "graph/op.h"

namespace weft::ops {

/// A tensor whose elements all have one value.
struct Constant final : graph::Op {
  Constant(double value, graph::Type type) : value(value), type(std::move(type)) {}
  double value;
  graph::Type type;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
};

/// 0, 1, …, count - 1, in i32 or u32.
struct Arange final : graph::Op {
  Arange(std::int64_t count, DType dtype) : count(count), dtype(dtype) {}
  std::int64_t count;
  DType dtype;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
};

}  // namespace weft::ops
