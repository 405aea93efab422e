#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "gpu/kernels/method.h"
#include "gpu/kernels/tile_layout.h"
#include "gpu/shader/kernel.h"
#include "runtime/backend.h"

namespace weft::gpu {

using compiler::Task;
using compiler::View;
using namespace shader;  // Kernels are written in this vocabulary.

/// Work is counted in operations. Moving a byte takes about as long as this many.
inline constexpr double kWorkPerByte = 32;

/// What a kernel does, beside moving its operands.
struct Cost {
  // NOLINTNEXTLINE(google-explicit-constructor)
  Cost(double flops, double most_work = 0) : flops(flops), most_work(std::max(flops, most_work)) {}

  double flops;      ///< Useful arithmetic, for the profile.
  double most_work;  ///< Where the data decides how much there is to do, the most.
};

struct Step final : runtime::Kernel {
  Launch launch;
  double work = 0;  ///< At most.
};

class Lowering;

/// One of several ways to compute the same thing.
struct Variant {
  std::string name;
  Method method = Method::Floats;
  std::function<void(Lowering&)> lower;
};

/// A problem whose fastest variant depends on the GPU. The first is the best guess.
struct Choice {
  /// The values of an i32 operand, in row-major order.
  struct Input {
    View view;
    std::vector<std::int32_t> values;
  };

  std::string problem;
  /// Problems of one kind are taken to agree on which methods are hopeless.
  std::string kind;
  double work = 0;  ///< In operations. Too little is not worth timing.
  /// Whether it is bound by reading operands which, in a real program, are not in the cache.
  bool streams = false;
  /// For timing, the operands that decide how much there is to do.
  std::function<std::vector<Input>()> typical_inputs{};
  std::vector<Variant> variants{};
};

/// The plans that a thread's registers hold, by an estimate of what each needs. If there are none,
/// it is `leanest`. `./check gpus` shows whether the estimates suffice.
template <class Plan, class Estimate>
[[nodiscard]] std::vector<Plan> within_registers(std::vector<Plan> plans, const Plan& leanest,
                                                 const Capabilities& device, Estimate registers) {
  std::erase_if(plans, [&](const Plan& plan) {
    return device.registers < kAmpleRegisters && registers(plan) > device.registers;
  });
  return plans.empty() ? std::vector{leanest} : plans;
}

/// Collects the dispatches of a task.
class Lowering {
 public:
  /// Returns the variant to lower. It may be null.
  using Chooser = std::function<const Variant*(const Choice&)>;

  Lowering(const Capabilities& device, std::optional<TileLayout> tile_layout,
           compiler::Slots& slots, Chooser chooser)
      : device_(device),
        tile_layout_(std::move(tile_layout)),
        slots_(slots),
        chooser_(std::move(chooser)) {}

  /// From now on only the choices are wanted, and `add` does nothing.
  void skip_kernels() { skips_kernels_ = true; }

  [[nodiscard]] const Capabilities& device() const { return device_; }
  [[nodiscard]] const std::optional<TileLayout>& tile_layout() const { return tile_layout_; }
  [[nodiscard]] View scratch(DType dtype, const Shape& shape) { return slots_.add(dtype, shape); }

  void add(const std::string& name, const Cost& cost, const Kernel::Function& function);
  void add(const Variant& variant);
  void choose(const Choice& choice);

  [[nodiscard]] runtime::Kernels take_kernels() { return std::move(kernels_); }

 private:
  const Capabilities& device_;
  std::optional<TileLayout> tile_layout_;
  compiler::Slots& slots_;
  Chooser chooser_;
  runtime::Kernels kernels_;
  std::string variant_;  ///< The one that is being added, if any.
  bool skips_kernels_ = false;
};

/// Whether a kernel exists for an op; see `compiler::Target`.
[[nodiscard]] bool has_kernel(const graph::Op& op, const std::vector<graph::Type>& inputs,
                              const Capabilities& device);
[[nodiscard]] bool takes_epilogue(const graph::Op& op);
/// Whether lowering the task may offer a `Choice`.
[[nodiscard]] bool has_choices(const Task& task);
/// Whether it needs a `TileLayout` to use the matrix unit.
[[nodiscard]] bool attends(const Task& task);
void lower(Lowering& lowering, const Task& task);

}  // namespace weft::gpu
