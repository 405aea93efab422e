// The op table ties every device to the CPU. These tests tie the CPU to arithmetic.

#include <weft/ops.h>
#include <weft/transforms.h>

#include <cmath>
#include <numbers>

#include "support/devices.h"

namespace weft::test {
namespace {

/// 0, 1, 2, … in this shape.
Tensor counting(const Shape& shape) {
  return reshape(arange(element_count(shape), DType::F32, device()), shape);
}

Tensor integers(const std::vector<std::int32_t>& values, const Shape& shape) {
  return tensor(values, shape, device());
}

TEST(Definitions, Arithmetic) {
  const Tensor a = tensor({6, -3}, {2}, device());
  const Tensor b = tensor({2, -4}, {2, 1}, device());
  EXPECT_TRUE(all_close(a + b, {8, -1, 2, -7}));
  EXPECT_TRUE(all_close(a - b, {4, -5, 10, 1}));
  EXPECT_TRUE(all_close(a * b, {12, -6, -24, 12}));
  EXPECT_TRUE(all_close(a / b, {3, -1.5, -1.5, 0.75}));
  EXPECT_TRUE(all_close(minimum(a, b), {2, -3, -4, -4}));
  EXPECT_TRUE(all_close(maximum(a, b), {6, 2, 6, -3}));
  EXPECT_TRUE(all_close(where(a > b, relu(a), square(b)), {6, 4, 6, 0}));
}

TEST(Definitions, IntegersAndBools) {
  const Tensor a = integers({7, -7, 7, 0}, {4});
  const Tensor b = integers({2, 2, 0, 0}, {4});
  EXPECT_TRUE(all_close(a / b, {3, -3, 7, 0}, 0));
  EXPECT_TRUE(all_close(abs(a) * b - -a, {21, 7, 7, 0}, 0));
  EXPECT_TRUE(all_close(a <= b, {0, 1, 0, 1}, 0));
  EXPECT_TRUE(all_close(logical_and(a >= b, not_equal(b, 0)), {1, 0, 0, 0}, 0));
  EXPECT_TRUE(all_close(logical_or(a < b, logical_not(equal(a, 7))), {0, 1, 0, 1}, 0));
  EXPECT_TRUE(all_close(cast(tensor({2.9F, -2.9F}, {2}, device()), DType::I32), {2, -2}, 0));
}

TEST(Definitions, Views) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(all_close(transpose(x), {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(all_close(permute(counting({2, 2, 2}), {2, 0, 1}), {0, 2, 4, 6, 1, 3, 5, 7}));
  EXPECT_TRUE(all_close(broadcast_to(slice(x, 1, 2, 3), {2, 2}), {2, 2, 5, 5}));
  const Tensors parts = split(x, 1, {1, 2});
  EXPECT_TRUE(all_close(concatenate({parts[1], parts[0]}, 1), {1, 2, 0, 4, 5, 3}));
  const auto half_stopped = [](const Tensor& v) { return sum(v * stop_gradient(v)); };
  EXPECT_TRUE(all_close(value_and_grad(half_stopped)(x).second, x));
}

TEST(Definitions, Reductions) {
  const Tensor x = tensor({1, 5, 5, -2, -7, -3}, {2, 3}, device());
  EXPECT_TRUE(all_close(sum(x, {0}), {-1, -2, 2}));
  EXPECT_TRUE(all_close(sum(counting({2, 2, 2}), {0, 2}), {10, 18}));
  EXPECT_TRUE(all_close(mean(x, {1}), {11.0 / 3, -4}));
  EXPECT_TRUE(all_close(max(x, {1}), {5, -2}));
  EXPECT_TRUE(all_close(min(x, {0}), {-2, -7, -3}));
  EXPECT_TRUE(all_close(argmax(x, 1), {1, 0}));
  EXPECT_TRUE(all_close(argmax(-x, 0), {1, 1, 1}));
  // Beyond 2²⁴, a running f32 sum of ones would stand still.
  EXPECT_EQ(sum(full({20'000'000}, 1, DType::F32, device())).item<float>(), 2e7F);
}

TEST(Definitions, Layers) {
  EXPECT_TRUE(
      all_close(linear(counting({2, 3}), counting({3, 2}), counting({2})), {10, 14, 28, 41}));
  EXPECT_TRUE(all_close(take_rows(counting({3, 2}), integers({2, 3, 0}, {3})), {4, 5, 0, 0, 0, 1}));

  const Tensor x = tensor({1, 7}, {2}, device());
  const Tensor gain = tensor({2, 3}, {2}, device());
  EXPECT_TRUE(all_close(layer_norm(x, gain, x, 16), {1 - 2 * 0.6, 7 + 3 * 0.6}));
  EXPECT_TRUE(all_close(rms_norm(x, gain), {2 / 5.0, 21 / 5.0}));

  const Tensor logits = log(tensor({1, 3, 4, 4}, {2, 2}, device()));
  EXPECT_TRUE(all_close(softmax(logits), {0.25, 0.75, 0.5, 0.5}));
  EXPECT_TRUE(all_close(exp(log_softmax(logits, 0)), {0.2, 3.0 / 7, 0.8, 4.0 / 7}));
  EXPECT_TRUE(all_close(cross_entropy(logits, integers({0, -1}, {2})), {std::log(4.0), 0}));
  const Tensor swap = tensor({0, 1, 1, 0}, {2, 2}, device());
  EXPECT_NEAR(classifier_loss(logits, swap, integers({1, 0}, {2})).item<double>(), std::log(8.0),
              1e-5);
}

// One head of width 1 whose keys have the masses 1, 3 and 4, and the values 8, 4 and 0.
TEST(Definitions, Attention) {
  const Shape shape{1, 3, 1, 1};
  const Tensor q = full(shape, 1, DType::F32, device());
  const Tensor k = log(tensor({1, 3, 4}, shape, device()));
  const Tensor v = tensor({8, 4, 0}, shape, device());
  EXPECT_TRUE(all_close(attention(q, k, v), {8, 5, 2.5}));
  EXPECT_TRUE(all_close(attention(q, k, v, {.causal = false}), {2.5, 2.5, 2.5}));
  EXPECT_TRUE(all_close(attention(q, k, v, {.window = 2}), {8, 5, 12.0 / 7}));
  EXPECT_TRUE(all_close(attention(q, k, v, {.scale = 2}), {8, 4.4, 44.0 / 26}));
  EXPECT_TRUE(all_close(attention(slice(q, 1, 0, 2), k, v), {5, 2.5}));
  const Tensor ids = integers({0, 1, 1}, {1, 3});
  EXPECT_TRUE(all_close(attention(q, k, v, {.sequence_ids = ids}), {8, 4, 12.0 / 7}));
}

// The cache starts as NaN, so reading a position that was never stored shows.
using CachedAttention = DeviceTest;

TEST_P(CachedAttention, InPiecesEqualsAttention) {
  const Tensor q = random_tensor({1, 11, 4, 8}, 0, device(), -2, 2);
  const Tensor k = random_tensor({1, 11, 2, 8}, 1, device(), -2, 2);
  const Tensor v = random_tensor({1, 11, 2, 8}, 2, device());
  const Shape cache_shape{5, 4, 2, 2, 8};
  const Variable cache(tensor(std::vector(element_count(cache_shape), NAN), cache_shape, device()));
  const Tensor blocks = tensor(std::vector<std::int32_t>{3, 0, 4, 1}, {1, 4}, device());

  Tensors pieces;
  for (const auto& [begin, end] : {std::pair{0, 5}, {5, 10}, {10, 11}}) {
    const Tensor span = tensor(std::vector<std::int32_t>{begin, end - begin}, {1, 2}, device());
    pieces.push_back(cached_attention(slice(q, 1, begin, end), slice(k, 1, begin, end),
                                      slice(v, 1, begin, end), cache, {span, blocks}));
  }
  EXPECT_TRUE(all_close(concatenate(pieces, 1), attention(q, k, v)));
}

INSTANTIATE_TEST_SUITE_P(, CachedAttention, testing::ValuesIn(all_devices()), device_name);

// The width is odd, and no multiple of a workgroup.
using RmsNorm = DeviceTest;

TEST_P(RmsNorm, Of1757ValuesEqualsTheCpus) {
  const auto normalized = [](const Device& on) {
    return rms_norm(random_tensor({1757}, 0, on, -3, 3), random_tensor({1757}, 1, on, 0.5F, 1.5F));
  };
  EXPECT_TRUE(all_close(normalized(device()), normalized(test::device("cpu")), 1e-5));
}

INSTANTIATE_TEST_SUITE_P(, RmsNorm, testing::ValuesIn(gpu_devices()), device_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(RmsNorm);

TEST(Definitions, RandomNumbers) {
  // The bounds are four standard errors of 40,000 draws.
  const Shape shape{40'000};
  const Tensor key = random_key(7, device());
  const Tensor u = uniform(shape, key);
  EXPECT_NEAR(mean(u).item<double>(), 0.5, 0.0058);
  EXPECT_NEAR(mean(u * uniform(shape, fold_key(key, 1))).item<double>(), 0.25, 0.0045);
  const Tensor z = normal(shape, key);
  EXPECT_NEAR(mean(z).item<double>(), 0, 0.02);
  EXPECT_NEAR(mean(z * z).item<double>(), 1, 0.02 * std::numbers::sqrt2);
  const Tensor kept = dropout(full(shape, 3, DType::F32, device()), 0.25F, key);
  EXPECT_NEAR(mean(equal(kept, 4)).item<double>(), 0.75, 0.0087);
  EXPECT_NEAR(mean(equal(kept, 0)).item<double>(), 0.25, 0.0087);
}

}  // namespace
}  // namespace weft::test
