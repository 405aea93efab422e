#pragma once

#include <cstdint>

#include "graph/op.h"

// In these ops, ids are i32 [O, R, I], where O or I may be 1 to serve all lines alike.

namespace weft::ops {

/// x [O, L, I], ids → [O, R, I] of x's type. An id outside the line gives zero.
struct Gather final : graph::Op {
  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

/// ids, updates [O, R, I] → [O, length, I], in the type that sums have: element v of a line is the
/// sum of the updates whose id is v. It and `Gather` are each other's gradient.
struct ScatterAdd final : graph::Op {
  explicit ScatterAdd(std::int64_t length) : length(length) {}
  std::int64_t length;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// ids in ascending order → i32 [O, length, I]: the last place at which a line holds v, or -1.
struct FindLast final : graph::Op {
  explicit FindLast(std::int64_t length) : length(length) {}
  std::int64_t length;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
};

[[nodiscard]] Tensor gather_lines(const Tensor& lines, const Tensor& ids);
[[nodiscard]] Tensor scatter_lines(const Tensor& ids, const Tensor& updates, std::int64_t length);

}  // namespace weft::ops
