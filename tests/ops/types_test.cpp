// bf16, f64 and i64.

#include <weft/ops.h>
#include <weft/transforms.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <set>
#include <sstream>

#include "api/open.h"
#include "base/half.h"
#include "ops/table.h"
#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

using Longs = std::vector<std::int64_t>;

constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kHighest = std::numeric_limits<std::int64_t>::max();
/// The first integer that no double holds.
constexpr std::int64_t kOdd = (std::int64_t{1} << 53) + 1;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

template <class T>
Tensor row(const std::vector<T>& values, const Device& device) {
  return tensor(values, {std::ssize(values)}, device);
}

std::string text_of(const Tensor& x) { return (std::ostringstream() << x).str(); }

/// A row of the op table's outputs, then its gradients.
Tensors results_of(const Case& op, const Tensors& arguments) {
  Tensors results = op.outputs(arguments);
  if (op.has_gradient) std::ranges::copy(op.gradients(arguments), std::back_inserter(results));
  evaluate(results);
  return results;
}

TEST(Types, Promote) {
  const auto sum_of = [](DType a, DType b) {
    const DType dtype = (zeros({}, a, device()) + zeros({}, b, device())).dtype();
    EXPECT_EQ((zeros({}, b, device()) + zeros({}, a, device())).dtype(), dtype);
    return dtype;
  };
  EXPECT_EQ(sum_of(DType::BF16, DType::BF16), DType::BF16);
  EXPECT_EQ(sum_of(DType::BF16, DType::F16), DType::F32);
  EXPECT_EQ(sum_of(DType::BF16, DType::F64), DType::F64);
  EXPECT_EQ(sum_of(DType::BF16, DType::I64), DType::BF16);
  for (const DType narrow : {DType::I32, DType::U32, DType::Bool}) {
    EXPECT_EQ(sum_of(DType::I64, narrow), DType::I64);
  }
}

TEST(Types, AreReadAndPrintedExactly) {
  EXPECT_EQ(text_of(row(Longs{kOdd, kLowest}, device())),
            "i64[2] [9007199254740993, -9223372036854775808]");
  EXPECT_EQ(text_of(row(std::vector{true, false}, device())), "bool[2] [true, false]");
  EXPECT_EQ(text_of(full({1}, -3.14, DType::BF16, device())), "bf16[1] [-3.14062]");
  const Tensor x = row(std::vector{0.5, 0.0, -1e30, 1e30}, device());
  EXPECT_EQ(x.to_vector<bool>(), (std::vector{true, false, true, true}));
  EXPECT_EQ(x.to_vector<std::int64_t>(), (Longs{0, 0, kLowest, kHighest}));
  EXPECT_TRUE(fails([] { static_cast<void>(full({}, 0x1p63, DType::I64, device())); },
                    ErrorKind::InvalidArgument, {"i64"}));
}

using Bf16 = DeviceTest;

TEST_P(Bf16, RoundsToTheNearestEven) {
  // Two ties, a number just beyond one, the largest float, and a NaN with only its lowest bit.
  const std::vector<std::uint32_t> floats{0x3F808000, 0x3F818000, 0xBF808001, 0x7F7FFFFF,
                                          0x7F800001};
  const Tensor x = from_bytes(std::as_bytes(std::span(floats)), {5}, DType::F32, device());
  EXPECT_TRUE(all_close(cast(x, DType::BF16), {1, 1 + 0x1p-6, -1 - 0x1p-7, HUGE_VAL, kNan}, 0));
}

// Each result is the one in f32, rounded once.
TEST_P(Bf16, GoesThroughMapsReductionsAndKernels) {
  const auto compute = [](const Tensor& x, const Tensor& w) {
    const Tensor ids = row(std::vector{2, 0}, x.device());
    return Tensors{x * 3 + w,
                   slice(x, 1, 1, 8),
                   max(x, {0}),
                   matmul(x, transpose(w)),
                   take_rows(w, ids),
                   sum(x, {1}),
                   rms_norm(x, reshape(slice(w, 0, 0, 1), {-1}))};
  };
  const auto operand = [](std::uint32_t seed, const Device& device) {
    std::vector<std::uint16_t> bits(36);
    f32_to_bf16(random_values(36, seed), bits);
    return from_bytes(std::as_bytes(std::span(bits)), {3, 12}, DType::BF16, device);
  };
  const Tensors actual = compute(operand(1, device()), operand(2, device()));
  const Tensors expected = compute(cast(operand(1, test::device()), DType::F32),
                                   cast(operand(2, test::device()), DType::F32));
  evaluate(actual);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].dtype(), i < 5 ? DType::BF16 : DType::F32) << i;
    EXPECT_TRUE(all_close(actual[i], cast(expected[i], actual[i].dtype()), 1e-6)) << i;
  }
}

TEST_P(Bf16, HasGradientsOfItsOwnType) {
  const Tensor w = cast(tensor({1, 2, 3, 4}, {2, 2}, device()), DType::BF16);
  const Tensor gradient =
      value_and_grad([](const Tensor& v) { return sum(matmul(v, v)); })(w).second;
  EXPECT_EQ(gradient.dtype(), DType::BF16);
  EXPECT_TRUE(all_close(gradient, {7, 11, 9, 13}, 0));
}

// A kernel that took bf16 for another type would be wrong by far more than a few roundings.
TEST(Types, EveryOpOfTheTableTakesBf16) {
  constexpr double kEightRoundings = 8 * 0x1p-8;
  for (const Case& op : Table::cases()) {
    if (op.half() || !op.fits_tiny_limits()) continue;
    Tensors narrow = op.arguments(device());
    Tensors wide = narrow;
    for (std::size_t i = 0; i < narrow.size(); ++i) {
      if (!op.is_differentiated(i)) continue;
      narrow[i] = cast(narrow[i], DType::BF16);
      wide[i] = cast(narrow[i], DType::F32);
    }
    evaluate(narrow);
    const Tensors actual = results_of(op, narrow);
    const Tensors expected = results_of(op, wide);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      double peak = 1e-6;
      for (const double value : expected[i].to_vector<double>()) {
        if (std::isfinite(value)) peak = std::max(peak, std::abs(value));
      }
      const auto scaled = [&](const Tensor& x) { return cast(x, DType::F64) / peak; };
      EXPECT_TRUE(all_close(scaled(actual[i]), scaled(expected[i]), kEightRoundings))
          << op.name << " " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Bf16, testing::ValuesIn(full_size_devices()), device_name);

std::vector<std::string> wide_devices(std::vector<std::string> names) {
  std::erase(names, "baseline");
  std::erase(names, "tiny_limits");
  return names;
}

using Wide = DeviceTest;

TEST_P(Wide, IntegersAreExactAndWrap) {
  const Tensor x = row(Longs{kOdd, -kOdd, kLowest, 7}, device());
  const Tensor y = row(Longs{3, 2, -1, 0}, device());
  const Tensor all = concatenate({x + y, x * y, x / y, abs(x), maximum(x, kOdd - 1),
                                  where(x == kOdd, kHighest, y * 0 + kLowest)},
                                 0);
  EXPECT_EQ(all.to_vector<std::int64_t>(), (Longs{kOdd + 3, 2 - kOdd,  kHighest, 7,         //
                                                  3 * kOdd, -2 * kOdd, kLowest,  0,         //
                                                  kOdd / 3, -kOdd / 2, kLowest,  7,         //
                                                  kOdd,     kOdd,      kLowest,  7,         //
                                                  kOdd,     kOdd - 1,  kOdd - 1, kOdd - 1,  //
                                                  kHighest, kLowest,   kLowest,  kLowest}));
}

TEST_P(Wide, IntegersAreReducedAndTaken) {
  const Tensor x = arange(1000, DType::I64, device()) - 500 + kOdd;
  evaluate({x});
  EXPECT_EQ(sum(x).item<std::int64_t>(), 1000 * kOdd - 500);
  EXPECT_EQ(max(-x).item<std::int64_t>(), 500 - kOdd);
  EXPECT_EQ(argmax(x, 0).item<std::int32_t>(), 999);
  const Tensor taken = take_rows(reshape(x, {500, 2}), row(std::vector{250}, device()));
  EXPECT_EQ(taken.to_vector<std::int64_t>(), (Longs{kOdd, kOdd + 1}));
}

TEST_P(Wide, CastsSaturateFloatsAndWrapIntegers) {
  const Tensor x = row(std::vector{-2.75, 5e9, -1e30, 1e30, kNan}, device());
  const Tensor whole = row(Longs{-1, kOdd, std::int64_t{1} << 32, 0, 70000}, device());
  const Tensors casts{cast(x, DType::I64),     cast(cast(x, DType::F32), DType::I64),
                      cast(x, DType::I32),     cast(x, DType::U32),
                      cast(whole, DType::I32), cast(whole, DType::Bool),
                      cast(whole, DType::F16)};
  evaluate(casts);
  EXPECT_EQ(casts[0].to_vector<std::int64_t>(), (Longs{-2, 5'000'000'000, kLowest, kHighest, 0}));
  EXPECT_EQ(casts[1].to_vector<std::int64_t>(), (Longs{-2, 5'000'000'000, kLowest, kHighest, 0}));
  EXPECT_TRUE(all_close(casts[2], {-2, 0x1p31 - 1, -0x1p31, 0x1p31 - 1, 0}, 0));
  EXPECT_TRUE(all_close(casts[3], {0, 0x1p32 - 1, 0, 0x1p32 - 1, 0}, 0));
  EXPECT_TRUE(all_close(casts[4], {-1, 1, 0, 0, 70000}, 0));
  EXPECT_TRUE(all_close(casts[5], {1, 1, 1, 0, 1}, 0));
  EXPECT_TRUE(all_close(casts[6], {-1, HUGE_VAL, HUGE_VAL, 0, HUGE_VAL}, 0));
}

/// Special values, sizes from the least to the largest, and many where the functions bend.
std::vector<double> hard_arguments() {
  std::vector<double> sizes{0,
                            1,
                            0.5,
                            709.7,
                            710,
                            1e22,
                            HUGE_VAL,
                            kNan,
                            std::numeric_limits<double>::max(),
                            std::numeric_limits<double>::min()};
  for (int power = -1020; power < 1024; power += 3) {
    sizes.push_back(std::ldexp(1.5 + (std::sin(power) / 2), power));
  }
  for (int i = 1; i <= 500; ++i) {
    sizes.insert(sizes.end(),
                 {i * std::numbers::pi / 2, i / 71.0, 1 + std::ldexp(std::sin(i), -i / 10)});
  }
  sizes.resize(sizes.size() / 2 * 2);  // Four lanes at a time.
  std::vector<double> all = sizes;
  for (const double size : sizes) all.push_back(-size);
  return all;
}

/// A GPU may flush subnormal results to zero.
testing::AssertionResult is_accurate(const Tensor& result,
                                     const std::function<double(std::size_t)>& exact) {
  const std::vector<double> values = result.to_vector<double>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double expected = exact(i);
    const double bound = (1e-14 * std::abs(expected)) + std::numeric_limits<double>::min();
    const bool fits = std::isnan(expected)   ? std::isnan(values[i])
                      : std::isinf(expected) ? values[i] == expected
                                             : std::abs(values[i] - expected) <= bound;
    if (!fits)
      return testing::AssertionFailure() << i << " is " << values[i] << ", not " << expected;
  }
  return testing::AssertionSuccess();
}

TEST_P(Wide, FunctionsMatchTheCLibrary) {
  struct Function {
    const char* name;
    Tensor (*own)(const Tensor&);
    double (*exact)(double);
  };
  const std::vector<double> x = hard_arguments();
  for (const Function& f : std::vector<Function>{
           {"exp", exp, [](double v) { return std::exp(v); }},
           {"expm1", expm1, [](double v) { return std::expm1(v); }},
           {"log", log, [](double v) { return std::log(v); }},
           {"log1p", log1p, [](double v) { return std::log1p(v); }},
           {"sin", sin, [](double v) { return std::sin(v); }},
           {"cos", cos, [](double v) { return std::cos(v); }},
           {"tanh", tanh, [](double v) { return std::tanh(v); }},
           {"erf", erf, [](double v) { return std::erf(v); }},
           {"rsqrt", rsqrt, [](double v) { return 1 / std::sqrt(v); }},
           {"sigmoid", sigmoid, [](double v) { return 1 / (1 + std::exp(-v)); }}}) {
    EXPECT_TRUE(is_accurate(f.own(row(x, device())), [&](std::size_t i) { return f.exact(x[i]); }))
        << f.name;
  }
  const std::vector<double> y{0,    1,   -1,    2,        -3,        0.5, -0.3,
                              37.7, -99, 1e300, HUGE_VAL, -HUGE_VAL, kNan};
  const Tensor powers = pow(row(x, device()), tensor(y, {std::ssize(y), 1}, device()));
  EXPECT_TRUE(is_accurate(
      powers, [&](std::size_t i) { return std::pow(x[i % x.size()], y[i / x.size()]); }));
}

INSTANTIATE_TEST_SUITE_P(, Wide, testing::ValuesIn(wide_devices(all_devices())), device_name);

/// Rows of the op table with their gradients, in f64 throughout.
void expect_the_cpus_doubles(const Device& gpu, std::set<std::string> names) {
  for (const Case& op : Table::cases()) {
    if (names.erase(op.name) == 0) continue;
    const Tensors actual = results_of(op, op.arguments(gpu, true));
    const Tensors expected = results_of(op, op.arguments(device(), true));
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(all_close(actual[i], expected[i], 1e-12)) << op.name << " " << i;
    }
  }
  EXPECT_TRUE(names.empty()) << "The table lacks " << *names.begin();
}

using WideGpu = DeviceTest;

TEST_P(WideGpu, RunsLargeOpsInF64) {
  expect_the_cpus_doubles(
      device(), {"matmul_nt_33x19x45", "matmul_batched", "gemv_nn_1x37x51", "layer_norm_aligned",
                 "take_rows_large", "cross_entropy_odd", "gather", "scatter_add", "linear_scan",
                 "top_k", "packed_gradient_q4_0_5x64x7"});
}

TEST_P(WideGpu, SplitsF64OverPages) {
  const auto shrink = [](gpu::Capabilities& capabilities) {
    capabilities.buffer_bytes = capabilities.binding_bytes = kTinyBindingBytes;
    capabilities.bindings = 8;
  };
  const auto compute = [](const Device& device) {
    const Tensor x = cast(random_tensor({301, 36}, 1, device), DType::F64) / 3;
    evaluate({x});
    return concatenate({sum(x, {0}), sum(matmul(x, slice(x, 0, 0, 36)), {0})}, 0);
  };
  const Device small = api::open_device(GetParam(), {.edit_capabilities = shrink, .poison = true});
  EXPECT_TRUE(all_close(compute(small), compute(test::device()), 1e-12));
}

TEST_P(WideGpu, RefusesWideTypesWithoutTheirFeatures) {
  const Device plain = api::open_device(GetParam(), {.baseline = true});
  for (const DType dtype : {DType::F64, DType::I64}) {
    EXPECT_EQ(std::ranges::count(device().info().features, to_string(dtype)), 1);
    EXPECT_EQ(std::ranges::count(plain.info().features, to_string(dtype)), 0);
    EXPECT_TRUE(fails([&] { static_cast<void>(cast(zeros({}, DType::F32, plain), dtype)); },
                      ErrorKind::Unsupported, {to_string(dtype), "cpu"}));
  }
}

INSTANTIATE_TEST_SUITE_P(, WideGpu, testing::ValuesIn(wide_devices(gpu_devices())), device_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(WideGpu);

}  // namespace
}  // namespace weft::test
