#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "gpu/kernels/tile_layout.h"
#include "gpu/shader/kernel.h"
#include "runtime/backend.h"

namespace weft::gpu {

using compiler::Task;
using compiler::View;
using namespace shader;  // Kernels are written in this vocabulary.

struct Step final : runtime::Kernel {
  Launch launch;
};

class Lowering;

/// One of several ways to compute the same thing.
struct Variant {
  std::string name;
  std::function<void(Lowering&)> lower;
};

/// A problem whose fastest variant depends on the GPU. The first is the best guess.
struct Choice {
  std::string problem;
  double flops = 0;
  std::vector<Variant> variants;
};

/// Collects the dispatches of a task.
class Lowering {
 public:
  /// Returns the variant to lower, or null for none.
  using Chooser = std::function<const Variant*(const Choice&)>;

  Lowering(const Capabilities& device, std::optional<TileLayout> tile_layout,
           compiler::Slots& slots, Chooser chooser)
      : device_(device),
        tile_layout_(std::move(tile_layout)),
        slots_(slots),
        chooser_(std::move(chooser)) {}

  [[nodiscard]] const Capabilities& device() const { return device_; }
  [[nodiscard]] const std::optional<TileLayout>& tile_layout() const { return tile_layout_; }
  [[nodiscard]] View scratch(DType dtype, const Shape& shape) { return slots_.add(dtype, shape); }

  void add(const std::string& name, double flops, const Kernel::Function& function);
  void choose(const Choice& choice);

  [[nodiscard]] runtime::Kernels take_kernels() { return std::move(kernels_); }

 private:
  const Capabilities& device_;
  std::optional<TileLayout> tile_layout_;
  compiler::Slots& slots_;
  Chooser chooser_;
  runtime::Kernels kernels_;
};

/// Whether a kernel exists for an op; see `compiler::Target`.
[[nodiscard]] bool has_kernel(const graph::Op& op, const std::vector<graph::Type>& inputs);
[[nodiscard]] bool takes_epilogue(const graph::Op& op);
/// Whether lowering the task may offer a `Choice`.
[[nodiscard]] bool has_choices(const Task& task);
void lower(Lowering& lowering, const Task& task);

}  // namespace weft::gpu
