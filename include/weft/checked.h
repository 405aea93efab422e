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

/// The settings of `checked_cross_entropy_terms`.
struct CrossEntropyTermOptions {
  /// Whether each element is a label of its own, which adds -(1 - t) · ln(1 - p).
  bool multi_label = false;
  /// Optional factors on the terms, in their shape.
  Tensor weights{};
  Tensor mask{};  ///< Optional: 0 for a term to drop, and 1 to keep. It may be bool.
};

/// -t · ln p for each element, with p clamped to [1e-7, 1 - 1e-7], or in f64 to [1e-12, 1 - 1e-12].
///
/// It refuses empty input, unequal shapes, a p or a t that is not finite, a t outside [0, 1], a
/// weight that is negative or not finite, a mask other than 0 or 1, and a result that is not
/// finite.
[[nodiscard]] WEFT_API Tensor
checked_cross_entropy_terms(const Tensor& probabilities, const Tensor& targets,
                            const CrossEntropyTermOptions& options = {});

/// What Adam carries from step to step, all of one shape. A moment that is left out is zero.
struct AdamState {
  Tensor parameters{};     ///< The values that are trained.
  Tensor first_moment{};   ///< The running mean of the gradient.
  Tensor second_moment{};  ///< That of its square.
};

/// The settings of `checked_adam_step`.
struct AdamStepOptions {
  double rate = 1e-3;     ///< The learning rate.
  double beta1 = 0.9;     ///< The decay of the first moment.
  double beta2 = 0.999;   ///< The decay of the second.
  double epsilon = 1e-8;  ///< Keeps the divisor above zero.
};

/// The state after Adam's step number `iteration`, counted from 1. Both moments are corrected for
/// their bias, and epsilon is added outside the root.
///
/// It refuses an iteration below 1, a rate or an epsilon that is not positive and finite, a decay
/// outside [0, 1), empty input, unequal shapes, input that is not finite, a negative second moment,
/// and a result that is not finite.
[[nodiscard]] WEFT_API AdamState checked_adam_step(const AdamState& state, const Tensor& gradient,
                                                   std::int64_t iteration,
                                                   const AdamStepOptions& options = {});

}  // namespace weft
