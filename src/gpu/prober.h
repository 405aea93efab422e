#pragma once

#include <map>
#include <optional>
#include <set>

#include "gpu/kernels/lowering.h"
#include "gpu/linker.h"

namespace weft::gpu {

/// What a GPU really does, as against what its driver claims. Each probe runs once, when it is
/// first needed, so that a model can load while the shader compiler starts.
class Prober {
 public:
  /// With `trusts_claims` nothing is run, which suits a driver that only compiles.
  Prober(Driver& driver, Linker& linker, Capabilities claims, bool trusts_claims);

  /// The claims, without all that a probe has found wanting.
  [[nodiscard]] const Capabilities& device() const { return device_; }

  /// Tries subgroups and the rounding of halves.
  void confirm_arithmetic();
  /// Tries a product of `operands` by this method. If it comes out wrong, or does not compile, the
  /// device no longer offers what it used, and this returns false.
  bool confirm(Method method, DType operands);
  /// The layout of the tiles that attention over these halves would use, if it can use any.
  [[nodiscard]] std::optional<TileLayout> tile_layout(DType operands);
  /// Times a product in f32, and sets `Capabilities::submission_work` by it.
  void measure_speed();

 private:
  /// Runs a kernel that fills an f32 tensor, and returns that.
  [[nodiscard]] std::vector<float> run(const std::string& name, const Shape& shape,
                                       const std::function<void(Kernel&, const View&)>& kernel);
  [[nodiscard]] bool multiplies_rightly(Method method, DType operands);

  Driver& driver_;
  Linker& linker_;
  Capabilities device_;
  bool trusts_claims_;
  bool knows_arithmetic_ = false;
  bool knows_speed_ = false;
  std::set<std::pair<Method, TileKind>> confirmed_;
  std::map<TileKind, std::optional<TileLayout>> tile_layouts_;
};

}  // namespace weft::gpu
