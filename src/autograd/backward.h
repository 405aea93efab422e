#pragma once

#include <cstdint>
#include <string_view>

#include "graph/scope.h"
#include "ops/view.h"

namespace weft::autograd {

/// Marks the result of `recompute`. Its region is every node behind it that is newer than `start`.
struct Recomputed final : ops::Identity {
  explicit Recomputed(std::uint64_t start) : start(start) {}
  std::uint64_t start;
};

/// The gradient of Σ cotangent · result for each of `targets`, as more graph. A cotangent may be
/// missing. What is older than `scope` is a constant.
[[nodiscard]] Tensors backward(const Tensors& results, const Tensors& cotangents,
                               const Tensors& targets, const graph::Scope& scope);

/// Throws unless `values` has one entry for each of `owners`, which is missing or has its shape and
/// its device. The words are for the message: "`who` needs one `value` per `owner`".
void require_one_each(const Tensors& values, const Tensors& owners, std::string_view who,
                      std::string_view value, std::string_view owner);

}  // namespace weft::autograd
