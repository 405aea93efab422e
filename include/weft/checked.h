#pragma once

#include <weft/tensor.h>

#include <cstdint>

// Operations that check the values of their tensors, which are all f32 or all f64. The check runs
// on the device, and the results stay there. A call waits for its verdict, so it cannot be part of
// a compiled function.
//
// The error names the first rule that is broken, in the order given here, on every device. Its kind
// is `Numeric` for a result that is not finite, and else `InvalidArgument`.

namespace weft {

struct CrossEntropyTermOptions {
  /// Whether each element is a label of its own, which adds -(1 - t) · ln(1 - p).
  bool multi_label = false;
  /// Optional factors on the terms.
  Tensor weights{};
  Tensor mask{};  ///< May also be bool.
};

/// -t · ln p for each element, with p clamped to [1e-7, 1 - 1e-7], or in f64 to [1e-12, 1 - 1e-12].
///
/// It refuses empty input, unequal shapes, a p or a t that is not finite, a t outside [0, 1], a
/// weight that is negative or not finite, a mask other than 0 or 1, and a result that is not
/// finite.
[[nodiscard]] Tensor checked_cross_entropy_terms(const Tensor& probabilities, const Tensor& targets,
                                                 const CrossEntropyTermOptions& options = {});

struct AdamState {
  Tensor parameters;
  /// A moment that is left out is zero.
  Tensor first_moment{};
  Tensor second_moment{};
};

struct AdamSettings {
  double rate = 1e-3;
  double first_decay = 0.9;
  double second_decay = 0.999;
  double epsilon = 1e-8;
};

/// The state after Adam's step number `iteration`, counted from 1. Both moments are corrected for
/// their bias, and epsilon is added outside the root.
///
/// It refuses an iteration below 1, a rate or an epsilon that is not positive and finite, a decay
/// outside [0, 1), empty input, unequal shapes, input that is not finite, a negative second moment,
/// and a result that is not finite.
[[nodiscard]] AdamState checked_adam_step(const AdamState& state, const Tensor& gradient,
                                          std::int64_t iteration,
                                          const AdamSettings& settings = {});

}  // namespace weft
