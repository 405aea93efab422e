#pragma once

#include <weft/quantized.h>

#include <cstdint>
#include <string>

#include "graph/op.h"
#include "ops/leeway.h"
#include "quant/format.h"

namespace weft::ops {

/// Quantised rows of `width` weights, each held as `planes_of(format, width).end` u32 words.
struct Packing {
  std::string name;  ///< The block type's, such as "q4_k".
  quant::Format format;
  std::int64_t width = 0;
  Leeway leeway = Leeway::None;  ///< Of products with them.
};

/// With this thread's leeway.
[[nodiscard]] Packing packing_of(const QuantizedMatrix& matrix);

/// u32 rows [R, words] → f32 [R, width].
struct Unpack final : graph::Op {
  explicit Unpack(Packing packing) : packing(std::move(packing)) {}
  Packing packing;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
};

/// x [M, width] in halves or f32, u32 rows [N, words] → f32 [M, N]: x times the transpose of the
/// weights, which are decoded as they are used. Only x has a gradient.
struct PackedMatmul final : graph::Op {
  explicit PackedMatmul(Packing packing) : packing(std::move(packing)) {}
  Packing packing;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// g [M, N] in halves or f32, u32 rows [N, words] → f32 [M, width]: g times the weights themselves,
/// which is the gradient of `PackedMatmul`.
struct PackedMatmulGradient final : graph::Op {
  explicit PackedMatmulGradient(Packing packing) : packing(std::move(packing)) {}
  Packing packing;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

}  // namespace weft::ops
