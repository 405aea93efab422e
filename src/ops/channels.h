#pragma once

// Users see images as [N, C, H, W], but kernels are fastest where the channels of a position lie
// together. So each op on images permutes its input to [N, H, W, C] and its result back. The
// compiler moves the second permutation past elementwise ops, until it meets the next op's first
// and both cancel.

#include <weft/convolution.h>

#include <string_view>

#include "ops/view.h"

namespace weft::ops {

/// One of those two permutations, for a tensor of any rank from 2 on.
struct MoveChannels final : Permute {
  enum class To : std::uint8_t { Last, First };

  MoveChannels(int rank, To to);
  To to;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
};

/// [N, C, ...] as [N, ..., C], and back.
[[nodiscard]] Tensor channels_last(const Tensor& x);
[[nodiscard]] Tensor channels_first(const Tensor& x);

/// Throws unless `x` is floats with a batch, channels and this many `axes` of positions.
void require_positions(const Tensor& x, int axes, std::string_view op);

/// The number of each of one or two `axes`. Throws unless they are from `least` to 2³¹ - 1.
[[nodiscard]] Shape per_axis(Extents extents, int axes, std::int64_t least,
                             std::string_view setting, std::string_view op);

}  // namespace weft::ops
