#include <weft/checked.h>

#include <array>
#include <cmath>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "ops/common.h"

namespace weft {
namespace {

/// The rules of one operation on values, in the order in which they are reported.
class Rules {
 public:
  explicit Rules(std::string_view op) : op_(op) {}

  /// `holds` must be true in every element, or else the operation fails with `complaint`.
  void add(const Tensor& holds, std::string complaint,
           ErrorKind kind = ErrorKind::InvalidArgument) {
    rules_.push_back({holds, std::move(complaint), kind});
  }
  void add_finite(const Tensor& x, std::string_view name) {
    add(is_finite(x), concat(name, " that is not finite; remove its NaN or infinity"));
  }

  /// Computes `results`, and with them the number of the first broken rule, which is all that
  /// leaves the device.
  void enforce(Tensors results) const {
    const Tensor& like = rules_.front().holds;
    Tensor first =
        full(like.shape(), static_cast<double>(rules_.size()), DType::I32, like.device());
    for (auto i = std::ssize(rules_); i-- > 0;) first = where(rules_[i].holds, first, i);
    results.push_back(min(first));
    evaluate(results);
    const auto broken = results.back().item<std::int32_t>();
    if (broken < std::ssize(rules_)) {
      fail(rules_[broken].kind, op_, " refuses ", rules_[broken].complaint, ".");
    }
  }

 private:
  struct Rule {
    Tensor holds;
    std::string complaint;
    ErrorKind kind;
  };

  std::string_view op_;
  std::vector<Rule> rules_;
};

/// Refuses what shows without the values. `others` may be missing.
void check_types(std::string_view op, const Tensor& first, std::initializer_list<Tensor> others) {
  require(first.count() > 0, op, " refuses empty input; ", first.shape(), " has no elements.");
  const DType dtype = first.dtype();
  require(dtype == DType::F32 || dtype == DType::F64, op, " refuses ", dtype,
          "; cast the tensors to f32 or f64.");
  for (const Tensor& other : others) {
    if (!other.defined()) continue;
    require(other.shape() == first.shape(), op, " refuses unequal shapes, ", first.shape(), " and ",
            other.shape(), "; nothing is broadcast.");
    require(other.dtype() == dtype, op, " refuses unequal types, ", dtype, " and ", other.dtype(),
            "; cast one of them.");
  }
}

void check_settings(std::string_view op, std::int64_t iteration, const AdamStepOptions& options) {
  require(iteration >= 1, op, " refuses iteration ", iteration, "; count from 1.");
  for (const auto& [name, value] :
       {std::pair{"rate", options.rate}, {"epsilon", options.epsilon}}) {
    require(value > 0 && std::isfinite(value), op, " refuses the ", name, " ", value,
            "; it must be positive and finite.");
  }
  for (const double decay : {options.beta1, options.beta2}) {
    require(decay >= 0 && decay < 1, op, " refuses the decay ", decay, "; it must lie in [0, 1).");
  }
}

/// Scalars in the type of `like`. They are data, so that every step runs the same kernels.
template <std::size_t Count>
std::array<Tensor, Count> scalars(const std::array<double, Count>& values, const Tensor& like) {
  const auto upload = [&]<class T>(T) {
    return tensor(std::vector<T>(values.begin(), values.end()), {Count}, like.device());
  };
  const Tensor all = like.dtype() == DType::F64 ? upload(0.0) : upload(0.0F);
  std::array<Tensor, Count> result;
  for (std::size_t i = 0; i < Count; ++i) result[i] = select(all, 0, static_cast<std::int64_t>(i));
  return result;
}

}  // namespace

Tensor checked_cross_entropy_terms(const Tensor& probabilities, const Tensor& targets,
                                   const CrossEntropyTermOptions& options) {
  constexpr std::string_view kOp = "checked_cross_entropy_terms";
  const Tensor& p = probabilities;
  const Tensor& t = targets;
  const Tensor& weights = options.weights;
  const bool mask_is_bool = options.mask.defined() && options.mask.dtype() == DType::Bool;
  const Tensor mask = mask_is_bool ? cast(options.mask, p.dtype()) : options.mask;
  check_types(kOp, p, {t, weights, mask});

  // Floats are sparse near 1, so each logarithm is taken from the nearer of p and 1 - p.
  const double margin = p.dtype() == DType::F64 ? 1e-12 : 1e-7;
  const Tensor is_small = p < 0.5;
  const Tensor nearer = maximum(where(is_small, p, 1 - p), margin);
  const Tensor log_nearer = log(nearer);
  const Tensor log_farther = log1p(-nearer);
  Tensor terms = -t * where(is_small, log_nearer, log_farther);
  if (options.multi_label) terms = terms - (1 - t) * where(is_small, log_farther, log_nearer);
  if (weights.defined()) terms = terms * weights;
  if (mask.defined()) terms = terms * mask;

  // A shader's comparisons may pass a NaN, so finiteness is always tested first.
  Rules rules(kOp);
  rules.add_finite(p, "a probability");
  rules.add_finite(t, "a target");
  rules.add(t >= 0 && t <= 1, "a target outside [0, 1]; targets are probabilities");
  if (weights.defined()) {
    rules.add_finite(weights, "a weight");
    rules.add(weights >= 0, "a negative weight; weights are at least 0");
  }
  if (mask.defined()) {
    rules.add(is_finite(mask) & (mask == 0 || mask == 1),
              "a mask other than 0 or 1; pass other factors as weights");
  }
  rules.add(is_finite(terms), "a result that is not finite; use smaller weights",
            ErrorKind::Numeric);
  rules.enforce({terms});
  return terms;
}

AdamState checked_adam_step(const AdamState& state, const Tensor& gradient, std::int64_t iteration,
                            const AdamStepOptions& options) {
  constexpr std::string_view kOp = "checked_adam_step";
  const auto& [parameters, first, second] = state;
  check_settings(kOp, iteration, options);
  check_types(kOp, parameters, {gradient, first, second});

  // The host takes 1 - decay in f64, since in f32 it would keep only four digits of 1 - 0.999.
  const auto correction = [&](double decay) {
    return 1 - std::pow(decay, static_cast<double>(iteration));
  };
  const auto [rate, beta1, beta2, epsilon] = options;
  const auto [keep_first, take_first, keep_second, take_second, pace, root_scale, offset] =
      scalars(std::array{beta1, 1 - beta1, beta2, 1 - beta2, rate / correction(beta1),
                         1 / std::sqrt(correction(beta2)), epsilon},
              parameters);
  const Tensor mean = take_first * gradient + (first.defined() ? Operand(keep_first * first) : 0);
  const Tensor squares =
      take_second * gradient * gradient + (second.defined() ? Operand(keep_second * second) : 0);
  const Tensor moved = parameters - pace * (mean / (sqrt(squares) * root_scale + offset));

  Rules rules(kOp);
  rules.add_finite(parameters, "a parameter");
  rules.add_finite(gradient, "a gradient");
  if (first.defined()) rules.add_finite(first, "a first moment");
  if (second.defined()) {
    rules.add_finite(second, "a second moment");
    rules.add(second >= 0, "a negative second moment; it is a mean of squares");
  }
  rules.add(is_finite(moved) & is_finite(mean) & is_finite(squares),
            "a result that is not finite; use a smaller rate or gradient", ErrorKind::Numeric);
  rules.enforce({moved, mean, squares});
  return {moved, mean, squares};
}

}  // namespace weft
