#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/op.h"
#include "ops/recurrent.h"

namespace weft::ops {

/// The rule of "Gated Delta Networks" (Yang et al., 2024). Each head has a matrix S, which maps
/// keys to values. A token lets it decay, and then moves what it gives for the key towards the
/// value:
///
///   S ← exp(g) · S,   S ← S + β · (v - S k) kᵀ,   out = S q / √Dk
///
/// where q and k are first divided by their lengths.
///
/// q and k [B, T, G, Dk], v [B, T, H, Dv], g and β [B, T, H], all f32 or all f64; then, if it
/// `continues`, a `Recurrence` of states [H, Dv, Dk] → out [B, T, H, Dv], and those states. Each of
/// the G heads serves H / G neighbouring ones. Padding gives zeros.
///
/// The kernels keep S in registers and take one token after another. The composite, through which
/// the gradient goes, takes chunks of tokens at once, in matrix products.
struct DeltaRule final : graph::Op {
  explicit DeltaRule(bool continues) : continues(continues) {}
  bool continues;

  /// Is added to the squared length of q and of k.
  static constexpr float kEpsilon = 1e-6F;
  /// The index of the states among the inputs.
  static constexpr int kStates = 5;

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] std::vector<graph::Type> infer(
      const std::vector<graph::Type>& inputs) const override;
  [[nodiscard]] Tensors composite(const Tensors& inputs) const override;
  [[nodiscard]] std::optional<graph::Overwrite> overwrite() const override;
};

/// `inputs` are the op's first five. Without a `recurrence`, each row starts from zeros.
[[nodiscard]] Tensor delta_rule(Tensors inputs, const std::optional<Recurrence>& recurrence = {});

}  // namespace weft::ops
