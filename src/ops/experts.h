#pragma once

// The ops of a mixture of experts. Each token is multiplied by a few matrices out of many, and a
// *pair* is one token with one of its experts.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/op.h"
#include "ops/packed.h"

namespace weft::ops {

/// logits [R, E] in f32 or f64 → the weights [R, count] and the i32 ids [R, count] of each row's
/// largest logits, in the order of `top_k`. The weights are a softmax over the chosen logits if the
/// op `normalizes`, and otherwise over all.
struct Route final : graph::Op {
  Route(std::int64_t count, bool normalizes) : count(count), normalizes(normalizes) {}
  std::int64_t count;
  bool normalizes;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// Sorts pairs by their expert, stably. i32 ids [P], each below `experts` → the pair at each place
/// [P], the place of each pair [P], and the first place of each expert and then P [experts + 1].
struct GroupByExpert final : graph::Op {
  explicit GroupByExpert(std::int64_t experts) : experts(experts) {}
  std::int64_t experts;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// x [R, C], i32 sources [P], i32 targets [P] → the rows of x at the sources, where P / R targets
/// for each row of x say where it goes. That makes its gradient a lookup too, which needs no
/// sorting.
struct MoveRows final : graph::Op {
  [[nodiscard]] std::string describe() const override { return "move_rows"; }
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// A product in which each pair takes its own expert's matrix out of weights [E, N, K]. With a
/// `packing` those are u32 [E, N, words]. The result is f32, or f64 for f64.
struct ExpertProduct final : graph::Op {
  enum class Kind : std::uint8_t {
    /// x [R, K], weights, ids [P] → [P, N], where each row of x serves P / R neighbouring pairs.
    /// Every pair reads its matrix, which suits a few tokens.
    Gathered,
    // The others take the rows of sorted pairs, and the starts that `GroupByExpert` gives.
    Grouped,         ///< x [P, K], weights, starts → [P, N]
    InputGradient,   ///< g [P, N], weights, starts → [P, K]
    WeightGradient,  ///< g [P, N], x [P, K], starts → [E, N, K]
  };

  ExpertProduct(Kind kind, std::optional<Packing> packing)
      : kind(kind), packing(std::move(packing)) {}
  Kind kind;
  std::optional<Packing> packing;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors gradient(const Tensors& inputs, const Tensors& outputs,
                                 const Tensors& cotangents) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
};

/// That of the quantised weights which an op reads, or null.
[[nodiscard]] const Packing* packing_in(const graph::Op& op);

}  // namespace weft::ops
