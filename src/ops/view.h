#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "graph/op.h"

namespace weft::ops {

/// Its input, as a node of its own. Subclasses mean something to autograd; none computes anything.
struct Identity : graph::Op {
  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

/// Lets no gradient through.
struct StopGradient final : Identity {};

/// Keeps the compiler from sharing or fusing what is computed from it with earlier work.
struct Barrier final : Identity {
  [[nodiscard]] std::string describe() const override { return "barrier"; }
};

struct Reshape final : graph::Op {
  explicit Reshape(Shape shape) : shape(std::move(shape)) {}
  Shape shape;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

/// Axis i of the result is axis `axes[i]` of the input.
struct Permute : graph::Op {
  explicit Permute(std::vector<int> axes) : axes(std::move(axes)) {}
  std::vector<int> axes;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

/// Stretches axes of extent 1. The rank stays.
struct Broadcast final : graph::Op {
  explicit Broadcast(Shape shape) : shape(std::move(shape)) {}
  Shape shape;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

/// One output per part. A slice is the middle one of three.
struct Split final : graph::Op {
  Split(int axis, std::vector<std::int64_t> sizes) : axis(axis), sizes(std::move(sizes)) {}
  int axis;
  std::vector<std::int64_t> sizes;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

struct Concatenate final : graph::Op {
  explicit Concatenate(int axis) : axis(axis) {}
  int axis;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

/// `x` under a new node. Outputs of an op that has several reach users this way, since evaluation
/// frees a node's inputs only once all of its outputs are known.
[[nodiscard]] Tensor identity(const Tensor& x);

}  // namespace weft::ops
