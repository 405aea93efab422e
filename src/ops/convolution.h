#pragma once

#include <array>

#include "graph/op.h"
#include "ops/window.h"

namespace weft::ops {

struct ConvolutionSpec {
  std::array<Window, 2> windows;  ///< Down and across.
  /// Whether the first tap of a window meets the last weight, as in a gradient. The strides are
  /// then 1.
  bool is_reversed = false;

  /// The tap that meets a weight along one axis. It also works on the integers of a shader.
  template <class Integer>
  [[nodiscard]] Integer tap_for(int axis, Integer weight) const {
    return is_reversed ? (windows[axis].size - 1) - weight : weight;
  }
  [[nodiscard]] std::int64_t taps() const { return windows[0].size * windows[1].size; }
  [[nodiscard]] std::string describe() const;
};

// Both ops have G groups of C channels. A *patch* is all that one window sees of one group. They
// multiply by the matrix that has a patch in each row, which a kernel gathers as it goes and never
// stores. Their operands are halves or f32 and their result is f32, or all are f64.

/// x [N, H, W, G, C], weights [G, O, C, height, width] → [G, N, windows down, windows across, O].
struct Convolution final : graph::Op {
  explicit Convolution(const ConvolutionSpec& spec) : spec(spec) {}
  ConvolutionSpec spec;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// x, and the cotangent of `Convolution` → the gradient of the weights.
struct ConvolutionWeightGradient final : graph::Op {
  explicit ConvolutionWeightGradient(const ConvolutionSpec& spec) : spec(spec) {}
  ConvolutionSpec spec;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// Whether each of several groups has one channel. A product would then be nearly all padding, so
/// backends take the composite, which is one elementwise kernel.
[[nodiscard]] inline bool is_depthwise(const graph::Type& x) {
  return x.shape[3] > 1 && x.shape[4] == 1;
}

/// The gradient of `Convolution` for an x with `extents` positions, which is a convolution too.
[[nodiscard]] Tensor convolve_back(const Tensor& cotangent, const Tensor& weights,
                                   const ConvolutionSpec& spec, const Shape& extents);

}  // namespace weft::ops
