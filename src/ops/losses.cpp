#include <weft/losses.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "ops/common.h"
#include "ops/indexing.h"
#include "ops/lines.h"

namespace weft {
namespace {

Tensor reduced(const Tensor& terms, LossReduction reduction) {
  if (reduction == LossReduction::None) return terms;
  Tensor total = sum(terms);
  if (reduction == LossReduction::Sum || terms.count() == 0) return total;
  const bool is_by_batch = reduction == LossReduction::BatchMean && terms.rank() > 0;
  return total / (is_by_batch ? terms.size(0) : terms.count());
}

/// The predictions and the targets of an elementwise loss, in the type that it is computed in.
std::pair<Tensor, Tensor> paired(const Tensor& predictions, const Tensor& targets,
                                 std::string_view op) {
  ops::require_inputs(is_floating(predictions.dtype()) && predictions.shape() == targets.shape(),
                      op, "floats and targets of one shape",
                      graph::types_of({predictions, targets}));
  const Tensor x = ops::widen(ops::in_one_family({predictions, targets})[0]);
  return {x, cast(targets, x.dtype())};
}

/// The rows of a loss over classes, and what is known of them before their terms are.
class ClassRows {
 public:
  ClassRows(const Tensor& scores, const Tensor& targets, const ClassLossOptions& options,
            std::string_view op)
      : options_(options) {
    const Shape& shape = scores.shape();
    ops::require_inputs(is_floating(scores.dtype()) && !shape.empty() && shape.back() > 0 &&
                            targets.shape() == Shape(shape.begin(), shape.end() - 1),
                        op, "floats [..., V] with V above 0, and integer targets [...]",
                        graph::types_of({scores, targets}));
    if (const Tensor& weights = options.row_weights; weights.defined()) {
      require(weights.shape() == targets.shape(), op, " takes a weight for each target, ",
              targets.shape(), ", but got ", weights.shape(), ".");
    }
    require(options.label_smoothing >= 0 && options.label_smoothing <= 1, op,
            " takes label smoothing from 0 to 1, not ", options.label_smoothing, ".");
    classes_ = shape.back();
    const std::int64_t ignored = options.ignore_index;
    ids_ = ops::as_ids(targets, std::max(classes_, ignored + 1), op);
    if (ignored >= 0) ids_ = where(equal(ids_, ignored), -1, ids_);
  }

  /// The targets as i32, of which the ignored ones are negative.
  [[nodiscard]] const Tensor& ids() const { return ids_; }

  /// The loss, from each row's term for its own target and for a target that is spread evenly.
  [[nodiscard]] Tensor loss(const Tensor& own, const std::function<Tensor()>& spread) const {
    const double smoothing = options_.label_smoothing;
    const Tensor counts = ids_ >= 0;
    Tensor terms = smoothing == 0 ? own : own * (1 - smoothing) + spread() * smoothing;
    terms = where(counts, where(ids_ < classes_, terms, NAN), 0);
    if (options_.row_weights.defined()) terms = terms * where(counts, options_.row_weights, 0);
    if (options_.reduction != LossReduction::Mean) return reduced(terms, options_.reduction);
    return sum(terms) / maximum(sum(counts), 1);
  }

 private:
  ClassLossOptions options_;
  std::int64_t classes_ = 0;
  Tensor ids_;
};

Tensor loss_of_logits(const Tensor& logits, const Tensor& targets, const ClassLossOptions& options,
                      std::string_view op) {
  const ClassRows rows(logits, targets, options, op);
  return rows.loss(cross_entropy(logits, rows.ids()),
                   [&] { return -mean(log_softmax(ops::widen(logits)), {-1}); });
}

}  // namespace

Tensor mse_loss(const Tensor& predictions, const Tensor& targets, LossReduction reduction) {
  const auto [x, t] = paired(predictions, targets, "mse_loss");
  return reduced(square(x - t), reduction);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& targets,
                            LossReduction reduction) {
  constexpr double kLeastLog = -100;
  const auto [p, t] = paired(probabilities, targets, "binary_cross_entropy");
  // The logarithm never sees its pole, whose infinite slope would make the gradient NaN.
  const auto bounded = [](const Tensor& is_pole, const Tensor& x,
                          Tensor (*logarithm)(const Tensor&)) {
    const Tensor y = where(is_pole, kLeastLog, logarithm(where(is_pole, 0.5, x)));
    return where(y < kLeastLog, kLeastLog, y);
  };
  return reduced(-t * bounded(equal(p, 0), p, log) - (1 - t) * bounded(equal(p, 1), -p, log1p),
                 reduction);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& targets,
                                        LossReduction reduction) {
  const auto [x, t] = paired(logits, targets, "binary_cross_entropy_with_logits");
  return reduced(t * softplus(-x) + (1 - t) * softplus(x), reduction);
}

// A target of zero adds nothing, even where the other probability is zero too.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& targets, LossReduction reduction,
              bool log_targets) {
  const auto [x, t] = paired(log_probabilities, targets, "kl_div");
  const Tensor share = log_targets ? exp(t) : t;
  const Tensor is_absent = share == 0;
  const Tensor log_share = log_targets ? t : log(where(is_absent, 1, t));
  return reduced(share * where(is_absent, 0, log_share - x), reduction);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& targets,
                const ClassLossOptions& options) {
  const ClassRows rows(log_probabilities, targets, options, "nll_loss");
  const Tensor picked = ops::gather_lines(ops::as_lines(log_probabilities, -1),
                                          reshape(rows.ids(), {targets.count(), 1, 1}));
  return rows.loss(-ops::widen(reshape(picked, targets.shape())),
                   [&] { return -mean(log_probabilities, {-1}); });
}

Tensor cross_entropy_loss(const Tensor& logits, const Tensor& targets,
                          const ClassLossOptions& options) {
  return loss_of_logits(logits, targets, options, "cross_entropy_loss");
}

Tensor categorical_log_probability(const Tensor& logits, const Tensor& choices,
                                   LossReduction reduction) {
  return -loss_of_logits(logits, choices, {.reduction = reduction}, "categorical_log_probability");
}

Tensor categorical_entropy(const Tensor& logits, LossReduction reduction) {
  ops::require_inputs(is_floating(logits.dtype()) && logits.rank() > 0, "categorical_entropy",
                      "floats [..., V]", {graph::type_of(logits)});
  const Tensor log_shares = log_softmax(ops::widen(logits));
  const Tensor shares = exp(log_shares);
  return reduced(-sum(shares * where(equal(shares, 0), 0, log_shares), {-1}), reduction);
}

}  // namespace weft
