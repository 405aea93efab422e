#pragma once

#include <weft/nn.h>

namespace weft::nn {

/// `x` with its last axis moved from the plain order into that one, and the reverse.
[[nodiscard]] Tensor to_order(const Tensor& x, const ColumnOrder& order);
[[nodiscard]] Tensor from_order(const Tensor& x, const ColumnOrder& order);

}  // namespace weft::nn
