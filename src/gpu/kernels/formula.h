#pragma once

#include <optional>
#include <vector>

#include "gpu/kernels/lowering.h"

namespace weft::gpu {

/// A fused elementwise chain within a kernel.
class FormulaCode {
 public:
  FormulaCode(Kernel& k, const compiler::Formula& formula, Reach reach = Reach::OwnRows);

  /// The last term, for `lanes` elements from `index`.
  [[nodiscard]] Expr value(U32 index, int lanes) const { return terms(index, lanes, {}).back(); }
  /// Computes and stores the elements from `index`, given the op's result for them.
  void finish(U32 index, Expr result) const;
  /// Starts the loads of a later `finish`, so that their latency passes during other work.
  void prefetch(U32 index, int lanes) const;

 private:
  [[nodiscard]] std::vector<Expr> terms(U32 index, int lanes, Expr result) const;

  const compiler::Formula& formula_;
  std::vector<std::optional<Operand>> loads_;  ///< One per term.
  std::vector<Operand> stores_;
};

/// What a profile shows of an epilogue: " +gelu +add", or nothing.
[[nodiscard]] std::string describe_epilogue(const compiler::Formula& formula);

}  // namespace weft::gpu
