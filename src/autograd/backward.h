#pragma once

#include <cstdint>

#include "graph/scope.h"
#include "ops/view.h"

namespace weft::autograd {

/// Marks the result of `recompute`. Its region is every node behind it that is newer than `start`.
struct Recomputed final : ops::Identity {
  explicit Recomputed(std::uint64_t start) : start(start) {}
  std::uint64_t start;
};

/// The gradient of the scalar `result` for each of `targets`, as more graph. What is older than
/// `scope` is a constant.
[[nodiscard]] Tensors backward(const Tensor& result, const Tensors& targets,
                               const graph::Scope& scope);

}  // namespace weft::autograd
