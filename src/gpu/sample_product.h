#pragma once

#include <vector>

#include "compiler/task.h"
#include "gpu/workbench.h"

namespace weft::gpu {

/// A product of small whole numbers, with which a GPU is probed or timed. It adds its own slots.
class SampleProduct {
 public:
  /// Both operands are contiguous along k, or neither is.
  [[nodiscard]] static SampleProduct of_halves(compiler::Slots& slots, DType half, bool along_k);
  /// Floats by weights in Q8_0, with all leeway.
  [[nodiscard]] static SampleProduct quantised(compiler::Slots& slots);
  /// In f32, and just large enough to fill a GPU. Its operands are never written.
  [[nodiscard]] static SampleProduct for_timing(compiler::Slots& slots);

  [[nodiscard]] const compiler::Task& task() const { return task_; }
  [[nodiscard]] double flops() const { return 2.0 * static_cast<double>(result_.count() * depth_); }

  void write_operands(const Workbench& bench) const;
  /// Whether the result is that of the host's arithmetic.
  [[nodiscard]] bool is_right(const Workbench& bench) const;

 private:
  SampleProduct(compiler::Slots& slots, std::shared_ptr<const graph::Op> op,
                const compiler::View& a, const compiler::View& b, std::int64_t columns);

  compiler::Task task_;
  compiler::View result_;
  std::int64_t depth_;
};

}  // namespace weft::gpu
