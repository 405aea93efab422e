#pragma once

#include "graph/op.h"

namespace weft::ops {

struct NormSpec {
  bool centered = true;  ///< LayerNorm subtracts the mean; RMSNorm does not.
  float epsilon = 1e-5F;
  bool adds_one = false;  ///< To the gain, which then starts at zero.
};

/// x [R, C], gain [C], optionally bias [C] → y [R, C], in f32 or f64.
struct Norm final : graph::Op {
  explicit Norm(NormSpec spec) : spec(spec) {}
  NormSpec spec;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// x [R, C], gain [C], dy [R, C] → dx [R, C], dgain [C], dbias [C], in f32 or f64. The statistics
/// of a row are computed again, which costs no memory traffic.
struct NormGradient final : graph::Op {
  explicit NormGradient(NormSpec spec) : spec(spec) {}
  NormSpec spec;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// Along the last axis of x. The bias may be missing.
[[nodiscard]] Tensor norm(const NormSpec& spec, const Tensor& x, const Tensor& gain,
                          const Tensor& bias);

}  // namespace weft::ops
