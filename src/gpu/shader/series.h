#pragma once

#include <span>
#include <vector>

// Power series, for F32 and F64 alike.

namespace weft::gpu::shader {

/// The lowest power comes first.
template <class Float>
[[nodiscard]] Float polynomial(Float x, std::span<const double> coefficients) {
  Float sum = coefficients.back();
  for (std::size_t i = coefficients.size() - 1; i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

/// 1 / first! + x / (first + step)! + x² / (first + 2 step)! + …
template <class Float>
[[nodiscard]] Float factorial_series(Float x, int first, int step, std::size_t terms) {
  std::vector<double> coefficients;
  double factorial = 1;
  for (int n = 0; coefficients.size() < terms; factorial *= ++n) {
    if (n >= first && (n - first) % step == 0) coefficients.push_back(1 / factorial);
  }
  return polynomial(x, coefficients);
}

/// exp(x) - 1 for a small x.
template <class Float>
[[nodiscard]] Float expm1_series(Float x, std::size_t terms) {
  return x * factorial_series(x, 1, 1, terms);
}

/// ln(1 + x) for a small x, as 2 atanh s = 2 s + 2 s³ / 3 + … with s = x / (x + 2).
template <class Float>
[[nodiscard]] Float log1p_series(Float x, std::size_t terms) {
  std::vector<double> coefficients(terms);
  for (std::size_t i = 0; i < terms; ++i) coefficients[i] = 2 / static_cast<double>(2 * i + 1);
  const Float s = x / (x + 2);
  return s * polynomial(s * s, coefficients);
}

}  // namespace weft::gpu::shader
