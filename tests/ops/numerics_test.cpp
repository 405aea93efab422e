// Values at which GPUs and their compilers are known to go wrong.

#include <weft/ops.h>
#include <weft/rope.h>
#include <weft/transforms.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "support/devices.h"

namespace weft::test {
namespace {

class Numerics : public DeviceTest {
 protected:
  static Tensor row(const std::vector<float>& values) {
    return tensor(values, {std::ssize(values)}, device());
  }
  static Tensor slope(Tensor (*function)(const Tensor&), const Tensor& x) {
    return value_and_grad([&](const Tensor& v) { return sum(function(v)); })(x).second;
  }
};

TEST_P(Numerics, RopeIsAccurateAtTheEndOfALongContext) {
  const Tensor rotation = rope_rotation(tensor(std::vector{131071}, {1, 1}, device()), {1, 0.3});
  const double cosine = std::cos(131071 * 0.3);
  const double sine = std::sin(131071 * 0.3);
  // The pairs are (1, 0) and (0, 1) in either pairing.
  const Tensor x = tensor({1, 0, 0, 1}, {1, 1, 1, 4}, device());
  EXPECT_TRUE(all_close(rope(x, rotation), {-0.817983, -sine, -0.575242, cosine}));
  EXPECT_TRUE(
      all_close(rope(x, rotation, RopePairing::Adjacent), {-0.817983, -0.575242, -sine, cosine}));
}

TEST_P(Numerics, ActivationsSaturateWithoutNan) {
  const Tensor x = row({-100, -13.24F, 10.1F, 100});
  EXPECT_TRUE(all_close(gelu(x), {0, 0, 10.1, 100}));
  EXPECT_TRUE(all_close(slope(gelu, x), {0, 0, 1, 1}));

  const Tensor far = row({-100, -44, 44, 100});
  EXPECT_TRUE(all_close(tanh(far), {-1, -1, 1, 1}));
  EXPECT_TRUE(all_close(sigmoid(far), {0, 0, 1, 1}));
  EXPECT_TRUE(all_close(silu(far), {0, 0, 44, 100}));
  EXPECT_TRUE(all_close(slope(silu, far), {0, 0, 1, 1}));
}

TEST_P(Numerics, ExponentialActivationsTakeAnySize) {
  const Tensor x = row({-1e30F, -100, 100, 1e30F});
  const auto unit_elu = [](const Tensor& v) { return elu(v); };
  Tensors values;
  Tensors slopes;
  for (const auto function : {softplus, gelu_erf, gelu_quick, hard_swish, +unit_elu}) {
    values.push_back(function(x));
    slopes.push_back(slope(function, x));
  }
  const Tensor all = concatenate({concatenate(values, 0), concatenate(slopes, 0)}, 0);
  std::vector<double> expected;
  for (const double floor : {0, 0, 0, 0, -1})
    expected.insert(expected.end(), {floor, floor, 100, 1e30});
  for (std::size_t i = 0; i < slopes.size(); ++i) expected.insert(expected.end(), {0, 0, 1, 1});
  EXPECT_TRUE(all_close(all, expected));
}

TEST_P(Numerics, TinyResultsKeepTheirDigits) {
  const Tensor x = row({1e-20F, -1e-9F, 1e-6F});
  const Tensor ratios =
      concatenate({expm1(x) / x, log1p(x) / x, elu(x) / x,
                   erf(x) / x / (2 * std::numbers::inv_sqrtpi), softplus(x - 40) / std::exp(-40)},
                  0);
  EXPECT_TRUE(all_close(ratios, std::vector<double>(15, 1), 1e-5));
}

TEST_P(Numerics, SpecialValuesPassThroughFunctions) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const Tensor x = row({-HUGE_VALF, -1, HUGE_VALF, std::numeric_limits<float>::quiet_NaN()});
  EXPECT_TRUE(all_close(concatenate({expm1(x), log1p(x), erf(x), softplus(x), clamp(x, 0, 2)}, 0),
                        {-1,       std::expm1(-1),
                         HUGE_VAL, kNan,  //
                         kNan,     -HUGE_VAL,
                         HUGE_VAL, kNan,  //
                         -1,       std::erf(-1),
                         1,        kNan,  //
                         0,        std::log1p(std::exp(-1)),
                         HUGE_VAL, kNan,  //
                         0,        0,
                         2,        kNan}));
}

TEST_P(Numerics, PowerTakesANegativeBase) {
  EXPECT_TRUE(all_close(pow(row({-3, -2, -2, 0, 0}), row({2, 3, -1, 0, 2})), {9, -8, -0.5, 1, 0}));
  EXPECT_TRUE(all_close(pow(row({-3, -2}), 3), {-27, -8}));
}

TEST_P(Numerics, NanAndInfinityAreNoticed) {
  for (const std::uint32_t last : {0x7FC00000U, 0x7F800000U, 0x7F7FFFFFU}) {
    std::vector<std::uint32_t> bits(1025, 0x3F800000U);
    bits.back() = last;
    const Tensor x = from_bytes(std::as_bytes(std::span(bits)), {1025}, DType::F32, device());
    const bool finite = last < 0x7F800000U;
    EXPECT_EQ(sum(is_finite(x)).item<std::int32_t>(), finite ? 1025 : 1024);
    EXPECT_EQ(is_finite(sum(x * 0.5)).item<std::int32_t>(), finite ? 1 : 0);
  }
}

TEST_P(Numerics, MinimumAndMaximumKeepANan) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const Tensor a = row({kNan, 1, 2, -1});
  const Tensor b = row({1, kNan, 3, -2});
  EXPECT_TRUE(all_close(concatenate({minimum(a, b), maximum(a, b), relu(a)}, 0),
                        {kNan, kNan, 2, -2, kNan, kNan, 3, -1, kNan, 1, 2, 0}, 0));
}

TEST_P(Numerics, ANanIsUnequalToEverything) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const Tensor a = row({kNan, 1, kNan, 1});
  const Tensor b = row({1, kNan, kNan, 1});
  EXPECT_TRUE(all_close(concatenate({a < b, a <= b, equal(a, b), not_equal(a, b)}, 0),
                        {0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 0}, 0));
}

// As in NumPy and PyTorch.
TEST_P(Numerics, ANanWinsEveryReductionToAnExtreme) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const Tensor x = reshape(
      row({kNan, 1, 2, -HUGE_VALF, HUGE_VALF, -kNan, 0, kNan, -3, -0.5, -HUGE_VALF, -0.5}), {3, 4});
  EXPECT_TRUE(all_close(concatenate({max(x, {1}), min(x, {1}), min(x, {0})}, 0),
                        {kNan, kNan, -0.5, kNan, kNan, -HUGE_VAL, kNan, kNan, -HUGE_VAL, kNan}, 0));
  EXPECT_TRUE(all_close(concatenate({argmax(x, 1), argmin(x, 1)}, 0), {0, 1, 1, 0, 1, 2}, 0));
}

TEST_P(Numerics, IntegerResultsAreDefinedEverywhere) {
  const Tensor x = row({-2.75, 5e9, -1e30F, std::numeric_limits<float>::quiet_NaN()});
  const Tensor divisors = tensor(std::vector{0, -1, -1, 7}, {4}, device());
  const Tensors results{cast(x, DType::I32), cast(x, DType::U32), cast(x, DType::I32) / divisors};
  evaluate(results);
  EXPECT_TRUE(all_close(results[0], {-2, 0x1p31 - 1, -0x1p31, 0}, 0));
  EXPECT_TRUE(all_close(results[1], {0, 0x1p32 - 1, 0, 0}, 0));
  EXPECT_TRUE(all_close(results[2], {-2, 1 - 0x1p31, -0x1p31, 0}, 0));
}

TEST_P(Numerics, NormsSquareHalvesInF32) {
  const Tensor x = cast(row({800, -800, 0, 0}), DType::F16);
  evaluate({x});
  const Tensor gain = row({1, 1, 1, 1});
  const std::vector<double> expected{std::numbers::sqrt2, -std::numbers::sqrt2, 0, 0};
  EXPECT_TRUE(all_close(layer_norm(x, gain, {}), expected));
  EXPECT_TRUE(all_close(rms_norm(x, gain), expected));
}

TEST_P(Numerics, NarrowingOverflowsToInfinity) {
  const Tensor x = row({70000, -70000, 65504, 65519, 65520});
  EXPECT_TRUE(all_close(is_finite(cast(x, DType::F16)), {0, 0, 1, 1, 0}));
  EXPECT_TRUE(all_close(cast(x, DType::F16), {HUGE_VAL, -HUGE_VAL, 65504, 65504, HUGE_VAL}, 0));
}

TEST_P(Numerics, AnOverflowInAMixedGradientIsNoticed) {
  const PrecisionScope mixed(Precision::Mixed);
  const Tensor ones = tensor(std::vector<float>(256, 1), {16, 16}, device());
  const auto loss = [&](const Tensor& w) { return sum(matmul(ones, w)) * 70000; };
  EXPECT_EQ(sum(is_finite(value_and_grad(loss)(ones).second)).item<std::int32_t>(), 0);
}

TEST_P(Numerics, SoftmaxTakesExtremeScores) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  EXPECT_TRUE(all_close(softmax(row({1000, 1000})), {0.5, 0.5}));
  EXPECT_TRUE(all_close(softmax(row({kLowest, kLowest})), {0.5, 0.5}));
}

TEST_P(Numerics, AMaskedScoreHasNoWeightAndNoGradient) {
  const Tensor scores = row({1, 2, 1});
  const Tensor is_seen = row({1, 0, 1}) > 0;
  const auto weights = [&](const Tensor& x) { return softmax(where(is_seen, x, -HUGE_VAL)); };
  const auto loss = [&](const Tensor& x) { return sum(weights(x) * row({1, 5, 3})); };
  const Tensor gradient = value_and_grad(loss)(scores).second;
  EXPECT_TRUE(all_close(weights(scores), {0.5, 0, 0.5}));
  EXPECT_TRUE(all_close(gradient, {-0.5, 0, 0.5}));
  EXPECT_EQ(weights(scores).to_vector<float>()[1], 0);
  EXPECT_EQ(gradient.to_vector<float>()[1], 0);
}

TEST_P(Numerics, CrossEntropyTakesExtremeLogits) {
  const Tensor logits = tensor({1000, 1000, -1000, 1000, 1000, -1000}, {2, 3}, device());
  const Tensor targets = tensor(std::vector<std::int32_t>{0, 2}, {2}, device());
  EXPECT_TRUE(
      all_close(cross_entropy(logits, targets), {std::numbers::ln2, 2000 + std::numbers::ln2}));
}

INSTANTIATE_TEST_SUITE_P(, Numerics, testing::ValuesIn(all_devices()), device_name);

}  // namespace
}  // namespace weft::test
