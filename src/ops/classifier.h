#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "graph/op.h"
#include "ops/packed.h"

namespace weft::ops {

/// What is added to a few columns of a tensor [..., V].
struct ColumnOffsets {
  std::vector<std::int32_t> columns{};  ///< Distinct, in any order.
  Tensor values{};                      ///< [..., columns]
};

/// Offsets for columns that `x` lacks are left out.
[[nodiscard]] Tensor add_to_columns(const Tensor& x, const ColumnOffsets& offsets);

/// cap · tanh(logits / cap), which keeps them within ±cap. A `cap` of 0 is none.
[[nodiscard]] Tensor soft_capped(const Tensor& logits, float cap);

/// A term `narrow` · `wide`ᵀ of the logits, which is how LoRA changes a head.
struct LowRankLogits {
  Tensor narrow{};  ///< [..., rank]
  Tensor wide{};    ///< [V, rank]
};

/// What the loss of a classifier is made of, besides its tensors.
struct ClassifierForm {
  enum class Rows : std::uint8_t {
    Summed,
    Apart,     ///< The first output has the loss of each row.
    Weighted,  ///< A last input [R, 1] weighs the rows in the gradients of the [V, …] inputs.
  };

  Precision precision = Precision::F32;
  std::uint64_t chunk_bytes = 0;  ///< The most that the logits of one chunk may take.
  /// If set, the weight is u32 rows [V, words], and has no gradient.
  std::optional<Packing> packing{};
  /// If any, an input [R, columns] is added to these columns of the logits.
  std::vector<std::int32_t> columns{};
  float cap = 0;              ///< As in `soft_capped`.
  bool has_low_rank = false;  ///< Whether the two tensors of `LowRankLogits` follow as inputs.
  Rows rows = Rows::Summed;
};

/// x [R, C], weight [V, C], i32 targets [R] and the form's further inputs → the loss, and then its
/// gradient for each input that has one, all in f32 or f64. See `weft::classifier_loss`.
///
/// No backend has a kernel for it. Its composite takes the gradients from each chunk of logits
/// while that exists; where they are not needed, they are removed as dead code.
struct ClassifierLoss final : graph::Op {
  explicit ClassifierLoss(ClassifierForm form) : form(std::move(form)) {}
  ClassifierForm form;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// The last layer of a language model, with what an adapter adds to its logits.
struct Classifier {
  Tensor weight;
  std::optional<Packing> packing{};  ///< If set, the weight stays quantised in both passes.
  ColumnOffsets offsets{};
  LowRankLogits low_rank{};
  float cap = 0;
};

/// As `weft::classifier_loss`.
[[nodiscard]] Tensor classifier_loss(const Tensor& x, const Classifier& head,
                                     const Tensor& targets);
/// The loss of each row instead, in the shape of the targets.
[[nodiscard]] Tensor classifier_losses(const Tensor& x, const Classifier& head,
                                       const Tensor& targets);

}  // namespace weft::ops
