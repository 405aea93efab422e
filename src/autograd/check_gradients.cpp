#include <weft/transforms.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ostream>
#include <random>

#include "ops/common.h"

namespace weft {
namespace {

using Values = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// What suits the arithmetic of one floating type.
struct Accuracy {
  double step;
  double tolerance;
  double roundoff;  ///< Of a result, which has met a few roundings.
};

constexpr Accuracy kF32Accuracy{4e-3, 1e-2, 4 * std::numeric_limits<float>::epsilon()};
constexpr Accuracy kF64Accuracy{1e-6, 1e-6, 4 * std::numeric_limits<double>::epsilon()};

Accuracy accuracy_of(Tensors tensors, const Tensors& more) {
  tensors.insert(tensors.end(), more.begin(), more.end());
  Accuracy accuracy = kF64Accuracy;
  for (const Tensor& x : tensors) {
    if (!is_floating(x.dtype()) || x.dtype() == DType::F64) continue;
    require(x.dtype() == DType::F32, "check_gradients cannot take differences in ", x.dtype(),
            ", which has too few digits; use f64 or f32.");
    accuracy = kF32Accuracy;
  }
  return accuracy;
}

/// `values` in the shape and the type of `like`, which is f32 or f64.
Tensor tensor_like(const Values& values, const Tensor& like) {
  if (like.dtype() == DType::F64) return tensor(values, like.shape(), like.device());
  return tensor(std::vector<float>(values.begin(), values.end()), like.shape(), like.device());
}

/// One central difference, and how far rounding and its step may have led it astray.
struct Estimate {
  double slope = 0;
  double uncertainty = 0;
};

class Checker {
 public:
  Checker(const TensorFunction& function, const Tensors& arguments,
          const GradientCheckOptions& options)
      : function_(function), arguments_(arguments), most_elements_(options.elements) {
    const Tensors results = function(arguments);
    accuracy_ = accuracy_of(arguments, results);
    if (options.step > 0) accuracy_.step = options.step;
    if (options.tolerance > 0) accuracy_.tolerance = options.tolerance;

    Tensors cotangents;
    for (const Tensor& result : results) {
      const bool counts = is_floating(result.dtype());
      weights_.push_back(random_weights(counts ? result.count() : 0));
      cotangents.push_back(counts ? tensor_like(weights_.back(), result) : Tensor());
    }
    gradients_ = vjp(function, arguments, cotangents).second;
  }

  [[nodiscard]] GradientCheck check(std::size_t argument) {
    const Values values = arguments_[argument].to_vector<double>();
    const Values gradient = gradients_[argument].to_vector<double>();
    double peak = 0;
    for (const double slope : gradient) peak = std::max(peak, std::abs(slope));

    GradientCheck worst{.argument = argument, .error = -1};
    for (const std::int64_t element : chosen_elements(std::ssize(values))) {
      const auto [slope, uncertainty] = estimate(argument, values, element);
      const double gap = std::abs(gradient[element] - slope);
      double error = gap <= uncertainty ? 0 : (gap - uncertainty) / std::max(peak, std::abs(slope));
      if (!std::isfinite(gap)) error = kInfinity;
      if (error <= worst.error) continue;
      worst = {error <= accuracy_.tolerance, argument, element, gradient[element], slope, error};
    }
    return worst;
  }

 private:
  /// Of either sign and far from zero, so that every result counts. All are exact in f32.
  [[nodiscard]] Values random_weights(std::int64_t count) {
    Values weights(count);
    for (double& weight : weights) {
      weight = (0.5 + static_cast<double>(random_() % 4096) / 8192) * (random_() % 2 == 0 ? 1 : -1);
    }
    return weights;
  }

  [[nodiscard]] std::vector<std::int64_t> chosen_elements(std::int64_t count) {
    std::vector<std::int64_t> elements(count);
    std::iota(elements.begin(), elements.end(), 0);
    if (most_elements_ == 0 || count <= most_elements_) return elements;
    std::shuffle(elements.begin(), elements.end(), random_);
    elements.resize(most_elements_);
    return elements;
  }

  // The results are subtracted before they are summed, so those that did not move cancel exactly.
  [[nodiscard]] Estimate estimate(std::size_t argument, const Values& values,
                                  std::int64_t element) const {
    const double step = accuracy_.step * std::max(1.0, std::abs(values[element]));
    const auto results_at = [&](double shift) {
      Values moved = values;
      moved[element] += shift;
      Tensors arguments = arguments_;
      arguments[argument] = tensor_like(moved, arguments[argument]);
      Tensors results = function_(arguments);
      evaluate(results);
      return results;
    };
    const Tensors above = results_at(step);
    const Tensors below = results_at(-step);

    // A central difference is off by about step² where the slope is zero, as for x³ at 0.
    Estimate sum{.uncertainty = accuracy_.step * accuracy_.step};
    for (std::size_t result = 0; result < weights_.size(); ++result) {
      if (weights_[result].empty()) continue;
      const Values high = above.at(result).to_vector<double>();
      const Values low = below.at(result).to_vector<double>();
      double largest = 0;
      for (std::size_t i = 0; i < weights_[result].size(); ++i) {
        if (std::isfinite(high.at(i))) largest = std::max(largest, std::abs(high[i]));
        if (high[i] != low.at(i))
          sum.slope += weights_[result][i] * (high[i] - low[i]) / (2 * step);
      }
      sum.uncertainty += accuracy_.roundoff * largest / step;
    }
    return sum;
  }

  const TensorFunction& function_;
  const Tensors& arguments_;
  std::int64_t most_elements_;
  Accuracy accuracy_{};
  std::mt19937 random_{1};       // NOLINT(bugprone-random-generator-seed): a check repeats exactly.
  std::vector<Values> weights_;  ///< Per result; none for one that is not floating.
  Tensors gradients_;
};

}  // namespace

GradientCheck check_gradients(const TensorFunction& function, const Tensors& arguments,
                              const GradientCheckOptions& options) {
  require(std::isfinite(options.step) && options.step >= 0 && options.tolerance >= 0 &&
              options.elements >= 0,
          "check_gradients needs a finite step, a tolerance and a number of elements that are not "
          "negative; 0 takes the default.");
  Checker checker(function, arguments, options);
  GradientCheck worst{.error = -1};
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!is_floating(arguments[i].dtype())) continue;
    const GradientCheck check = checker.check(i);
    if (check.error > worst.error) worst = check;
  }
  require(worst.error >= 0, "check_gradients has nothing to check; pass a floating argument.");
  return worst;
}

std::ostream& operator<<(std::ostream& stream, const GradientCheck& check) {
  if (check.passed) return stream << "The gradients agree with finite differences.";
  return stream << concat("The gradient of argument ", check.argument, " at element ",
                          check.element, " is ", check.gradient, ", but finite differences give ",
                          check.estimate, ".");
}

}  // namespace weft
