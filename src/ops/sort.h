#pragma once

#include <cstdint>

#include "graph/op.h"

namespace weft::ops {

enum class Order : std::uint8_t { Ascending, Descending };

/// [O, L, I] → i32 [O, count, I]: the places of the first `count` elements of each line, once it is
/// sorted. Equal elements keep their order. NaN is above every number, and -0 equals 0.
struct ArgSort final : graph::Op {
  ArgSort(std::int64_t count, Order order) : count(count), order(order) {}
  std::int64_t count;
  Order order;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
};

}  // namespace weft::ops
