#include "cpu/simd/maps.h"

#include <cfloat>
#include <cmath>
#include <numbers>
#include <vector>

#include "base/arithmetic.h"
#include "support/expect_error.h"
#include "support/simd_test.h"

namespace weft::cpu {
namespace {

using ops::Scalar;

template <class Result, class T>
std::vector<Result> mapped(Scalar function, DType from, DType to, std::vector<T> a,
                           std::vector<T> b = {}) {
  const std::int64_t count = std::ssize(a);
  a.resize(round_up(count, simd::kMapGroup));
  b.resize(a.size());
  std::vector<Result> results(a.size());
  simd::find_map(function, from, to)(a.data(), b.data(), nullptr, results.data(), count);
  results.resize(count);
  return results;
}

/// Compares with the C library, on every order of magnitude and on what is not finite.
template <class T>
void expect_function(Scalar function, DType dtype, double (*definition)(double), double precision) {
  std::vector<T> x{0, INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX, 88.5, 89, 709, 710};
  for (int step = -400; step <= 400; ++step) {
    x.insert(x.end(), {static_cast<T>(std::pow(1.2, step)), static_cast<T>(-std::pow(1.2, step))});
  }
  const std::vector<T> y = mapped<T>(function, dtype, dtype, x);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const auto expected = static_cast<T>(definition(x[i]));
    if (y[i] == expected || (std::isnan(y[i]) && std::isnan(expected))) continue;
    ASSERT_TRUE(std::isfinite(expected)) << to_string(function) << "(" << x[i] << ") = " << y[i];
    ASSERT_NEAR(y[i], expected, precision * std::max<double>(1, std::abs(expected)))
        << to_string(function) << " of " << x[i];
  }
}

void expect_function(Scalar function, double (*definition)(double)) {
  expect_function<float>(function, DType::F32, definition, 8 * FLT_EPSILON);
  expect_function<double>(function, DType::F64, definition, 8 * DBL_EPSILON);
}

using Maps = test::SimdTest;

TEST_P(Maps, FunctionsHoldEverywhere) {
  expect_function(Scalar::Abs, std::fabs);
  expect_function(Scalar::Sqrt, std::sqrt);
  expect_function(Scalar::Exp, std::exp);
  expect_function(Scalar::Log, std::log);
  expect_function(Scalar::Sin, std::sin);
  expect_function(Scalar::Cos, std::cos);
  expect_function(Scalar::Tanh, std::tanh);
  expect_function(Scalar::Rsqrt, [](double x) { return 1 / std::sqrt(x); });
  expect_function(Scalar::Sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); });
  expect_function(Scalar::Silu, [](double x) { return x / (1 + std::exp(-x)); });
  expect_function(Scalar::Gelu, [](double x) {
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  });
}

TEST_P(Maps, ExtremesKeepANan) {
  for (const Scalar function : {Scalar::Minimum, Scalar::Maximum}) {
    for (const float y :
         mapped<float, float>(function, DType::F32, DType::F32, {NAN, 1}, {1, NAN})) {
      EXPECT_TRUE(std::isnan(y));
    }
  }
}

TEST_P(Maps, IntegersNeverTrap) {
  using Integers = std::vector<std::int32_t>;
  EXPECT_EQ(
      mapped<std::int32_t>(Scalar::Divide, DType::I32, DType::I32, Integers{INT32_MIN, 5}, {-1, 0}),
      (Integers{INT32_MIN, 5}));
  EXPECT_EQ(
      mapped<std::int32_t>(Scalar::Cast, DType::F32, DType::I32, std::vector{3e9F, -3e9F, NAN}),
      (Integers{INT32_MAX, INT32_MIN, 0}));
}

TEST_P(Maps, AMissingOneIsNamed) {
  const auto find = [] { return simd::find_map(Scalar::Exp, DType::I32, DType::I32); };
  EXPECT_TRUE(test::fails(find, ErrorKind::Unsupported, {"exp", "i32"}));
}

INSTANTIATE_TEST_SUITE_P(, Maps, test::simd_targets(), test::simd_target_name);

}  // namespace
}  // namespace weft::cpu
