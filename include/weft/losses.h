#pragma once

#include <weft/tensor.h>

#include <cstdint>

// Losses. Each is f32, or f64 for f64 arguments.

namespace weft {

/// What becomes of the terms of a loss: their mean or sum as a scalar, or all of them as they are.
/// `BatchMean` is their sum over the extent of their first axis.
enum class LossReduction : std::uint8_t { Mean, Sum, None, BatchMean };

// One term per element. The two arguments have one shape, since broadcasting [N] against [N, 1] is
// nearly always a mistake.

/// (predictions - targets)².
[[nodiscard]] WEFT_API Tensor mse_loss(const Tensor& predictions, const Tensor& targets,
                                       LossReduction reduction = LossReduction::Mean);
/// -t · ln p - (1 - t) · ln(1 - p), where no logarithm is below -100.
[[nodiscard]] WEFT_API Tensor binary_cross_entropy(const Tensor& probabilities,
                                                   const Tensor& targets,
                                                   LossReduction reduction = LossReduction::Mean);
/// The same for p = sigmoid(logits). It is accurate however large they are.
[[nodiscard]] WEFT_API Tensor binary_cross_entropy_with_logits(
    const Tensor& logits, const Tensor& targets, LossReduction reduction = LossReduction::Mean);
/// t · (ln t - x) for log-probabilities x and probabilities t, or with `log_targets` for their
/// logarithms. As in PyTorch, the divergence of rows [N, V] from each other is the `BatchMean`.
[[nodiscard]] WEFT_API Tensor kl_div(const Tensor& log_probabilities, const Tensor& targets,
                                     LossReduction reduction = LossReduction::Mean,
                                     bool log_targets = false);

// One term per row of scores [..., V], with integer targets [...]. A row whose target is negative
// is ignored: its term and its gradient are zero. A target from V on gives NaN.

/// The settings of `nll_loss` and `cross_entropy_loss`.
struct ClassLossOptions {
  /// A mean divides by the number of rows that are not ignored, and is zero if there are none.
  LossReduction reduction = LossReduction::Mean;
  /// One more target whose rows are ignored, such as a padding token.
  std::int64_t ignore_index = -1;
  /// [...]: a factor of either sign on each row's term, such as an advantage.
  Tensor row_weights{};
  /// The share of the target, from 0 to 1, that is spread evenly over all classes.
  double label_smoothing = 0;
};

/// -log_probabilities[target].
[[nodiscard]] WEFT_API Tensor nll_loss(const Tensor& log_probabilities, const Tensor& targets,
                                       const ClassLossOptions& options = {});
/// -ln softmax(logits)[target].
[[nodiscard]] WEFT_API Tensor cross_entropy_loss(const Tensor& logits, const Tensor& targets,
                                                 const ClassLossOptions& options = {});

/// ln softmax(logits)[choice]: how likely `categorical` was to draw it.
[[nodiscard]] WEFT_API Tensor categorical_log_probability(
    const Tensor& logits, const Tensor& choices, LossReduction reduction = LossReduction::None);
/// -Σ p · ln p for p = softmax(logits). A logit may be -∞.
[[nodiscard]] WEFT_API Tensor categorical_entropy(const Tensor& logits,
                                                  LossReduction reduction = LossReduction::None);

}  // namespace weft
