#pragma once

#include <weft/ops.h>
#include <weft/tensor.h>

#include <cstdint>

namespace weft::nn {

/// The weights [B, H, T, T] that causal `attention` gives to the values, for q [B, T, H, D] and
/// k [B, T, G, D]. Its kernels never store them.
[[nodiscard]] Tensor attention_weights(const Tensor& q, const Tensor& k,
                                       const AttentionOptions& options = {},
                                       const Tensor& sinks = {});

}  // namespace weft::nn
