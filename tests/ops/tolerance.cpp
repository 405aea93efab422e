#include "ops/tolerance.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "support/devices.h"

namespace weft::test {
namespace {

/// The largest relative error of one rounding, which is half a step.
double roundoff(DType half) { return half == DType::F16 ? 0x1p-11 : 0x1p-8; }

double step_at(double value, DType half) {
  constexpr double kSmallestF16 = 0x1p-24;
  return std::max(2 * roundoff(half) * value, half == DType::F16 ? kSmallestF16 : 0);
}

double rms_of(std::span<const double> values) {
  double squares = 0;
  for (const double value : values) squares += std::isfinite(value) ? value * value : 0;
  return std::sqrt(squares / static_cast<double>(values.size()));
}

/// A gradient meets the roundings of the forward pass, and as many of its own. Where only the
/// result was a half, it meets that of the result's cotangent, and of the result itself.
int roundings_of(const Case& op, Pass pass) {
  if (pass == Pass::Forward || !op.half()) return op.roundings;
  return 2 * std::max(op.roundings, 1);
}

}  // namespace

testing::AssertionResult is_within_tolerance(const Case& op, Pass pass, const Tensor& actual,
                                             const Tensor& expected) {
  if (!is_floating(expected.dtype()) || actual.shape() != expected.shape() || actual.count() == 0) {
    return all_close(actual, expected, 0);
  }
  const std::vector<double> values = expected.to_vector<double>();
  double peak = 0;
  for (const double value : values) {
    if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
  }

  // One rounding errs by 0.42 roundoffs in the root of the mean square, and independent errors add
  // as squares. So a sum errs by 0.42 sqrt(n) roundoffs of its typical size, even where its terms
  // happen to cancel. Six such deviations are allowed.
  constexpr double kDeviations = 6 * 0.42;
  // Bytes step by 1/127 of their group's largest value, which for the table's inputs is at most 2.5
  // times the typical one. An error that is uniform over a step has a deviation of 1/√12 of it.
  const double byte_share = 6 * 2.5 / (127 * std::sqrt(12.0));
  const double share = std::hypot(
      kDeviations * std::sqrt(roundings_of(op, pass)) * roundoff(op.half().value_or(DType::F16)),
      byte_share * std::sqrt(op.byte_roundings));
  const double f32_share = pass == Pass::Forward ? 1e-4 : 1e-3;
  const double rms = rms_of(values);
  const std::size_t width = expected.rank() == 0 ? 1 : expected.size(-1);

  std::vector<double> bounds;
  for (std::size_t first = 0; first < values.size(); first += width) {
    const auto row = std::span(values).subspan(first, width);
    const double typical = std::max(rms, rms_of(row));
    for (const double value : row) {
      const double size = std::abs(value);
      const double rounded_sum = share * std::max(size, typical);
      const double f32 = f32_share * std::max(size, std::min(peak, 1.0));
      bounds.push_back(f32 + rounded_sum +
                       (is_half(actual.dtype()) ? step_at(size, actual.dtype()) : 0));
    }
  }
  return all_within(actual, values, bounds);
}

}  // namespace weft::test
