#pragma once

#include <cstdint>

#include "graph/op.h"

namespace weft::ops {

enum class Direction : std::uint8_t { Forward, Backward };

/// values [O, L, I], and perhaps gates of that shape → h of that shape, in the type that sums have:
/// h[t] = gates[t] · h[t - 1] + values[t] from h = 0, or backward the same with h[t + 1].
///
/// Without gates it is a cumulative sum. Bool gates choose and do not multiply, so that a false one
/// also ends a NaN.
struct Scan final : graph::Op {
  explicit Scan(Direction direction) : direction(direction) {}
  Direction direction;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

}  // namespace weft::ops
