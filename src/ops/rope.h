#pragma once

#include <weft/rope.h>

#include "graph/op.h"

namespace weft::ops {

/// x [B, T, H, D], f32 rotation [B or 1, T, 2, P] → x with the pairs of its first 2P elements
/// turned, forwards or back. Its composite is a single map, so no backend needs a kernel for it.
struct Rope final : graph::Op {
  Rope(RopePairing pairing, bool inverse) : pairing(pairing), inverse(inverse) {}
  RopePairing pairing;
  bool inverse;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

}  // namespace weft::ops
