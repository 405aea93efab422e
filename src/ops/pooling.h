#pragma once

#include <weft/convolution.h>

#include <cstdint>

namespace weft::ops {

enum class Pooling : std::uint8_t { Max, Mean };

/// The public functions, for one or two `axes` of positions.
[[nodiscard]] Tensor pool(Pooling pooling, int axes, const Tensor& x, Extents size,
                          const PoolOptions& options);
[[nodiscard]] Tensor pool_adaptively(Pooling pooling, int axes, const Tensor& x, Extents extents);

}  // namespace weft::ops
