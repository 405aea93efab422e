#pragma once

#include <optional>
#include <vector>

#include "gpu/kernels/formula.h"
#include "gpu/kernels/gemm.h"
#include "gpu/kernels/norm.h"

namespace weft::gpu {

/// The rows of a GEMV's left operand, through the task's norm or prologue, with zeros beyond their
/// end. All threads of a workgroup must make one, since they share the work of a norm.
class LeftRows {
 public:
  LeftRows(Kernel& k, const Task& task, const Product& product, U32 batch);

  /// Four values from `column` on.
  [[nodiscard]] F32 load(int row, U32 column) const;

 private:
  [[nodiscard]] F32 compute(int row, U32 column) const;

  const Product& product_;
  U32 batch_;
  std::optional<FormulaCode> prologue_;
  std::optional<Operand> x_, gain_, bias_;
  ops::NormSpec spec_;
  std::vector<RowNorm> norms_;
};

}  // namespace weft::gpu
