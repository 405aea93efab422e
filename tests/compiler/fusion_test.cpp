#include <gtest/gtest.h>
#include <weft/convolution.h>
#include <weft/ops.h>
#include <weft/rope.h>
#include <weft/transforms.h>

#include <algorithm>

#include "support/devices.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

using compiler::Task;
using Names = std::vector<std::string>;

class Fusion : public testing::Test {
 protected:
  [[nodiscard]] Tensor input(const Shape& shape, DType dtype = DType::F32) const {
    return from_bytes(std::vector<std::byte>(element_count(shape) * size_of(dtype)), shape, dtype,
                      spy.device());
  }
  Names names(const Tensors& results) {
    evaluate(results);
    return spy.take_names();
  }
  std::vector<Task> tasks(const Tensors& results) {
    evaluate(results);
    return spy.take_tasks();
  }

  SpyDevice spy{{.computes = false}};
  Tensor x = input({8, 16});
  Tensor w = input({16, 16});
  Tensor bias = input({16});
};

TEST_F(Fusion, MakesOneMapOfADiamondAndStoresOnlyItsResult) {
  const Tensor shared = exp(x + bias);
  const auto all = tasks({shared * 2 + sin(shared)});
  ASSERT_EQ(all.size(), 1U);
  EXPECT_EQ(all[0].epilogue->stores.size(), 1U);
}

TEST_F(Fusion, KeepsChannelsLastFromOneConvolutionToTheNext) {
  const Tensor kernels = input({16, 16, 3, 3});
  const Tensor first = relu(conv2d(input({2, 16, 5, 5}), kernels, bias, {.padding = 1}));
  const auto all = tasks({sum(relu(conv2d(first, kernels, {.padding = 1}) + first), {2, 3})});
  ASSERT_EQ(all.size(), 3U);
  EXPECT_TRUE(all[1].inputs[0].is_dense());
}

TEST_F(Fusion, InlinesIntoAReduction) {
  EXPECT_EQ(names({sum(square(x * 2), {1})}), (Names{"sum"}));
}

TEST_F(Fusion, PutsBiasActivationAndResidualInTheEpilogue) {
  EXPECT_EQ(names({x + gelu(linear(x, w, bias))}), (Names{"matmul"}));
}

TEST_F(Fusion, PassesViewsAsStrides) {
  const auto all = tasks({matmul(slice(x, 1, 4, 12), slice(transpose(w), 0, 0, 8))});
  ASSERT_EQ(all.size(), 1U);
  EXPECT_EQ(all[0].inputs[0].offset, 4);
  EXPECT_EQ(all[0].inputs[1].strides, (Shape{1, 16}));
}

TEST_F(Fusion, CopiesForAReshapeThatStridesCannotExpress) {
  EXPECT_EQ(names({matmul(reshape(transpose(x), {8, 16}), w)}), (Names{"map", "matmul"}));
}

TEST_F(Fusion, ComputesEqualWorkOnceAndTrivialWorkNever) {
  EXPECT_EQ(names({matmul(x, w) + matmul(x * 1 + 0, transpose(transpose(w)))}), (Names{"matmul"}));
}

TEST_F(Fusion, WritesPartsStraightIntoNestedConcatenations) {
  const Tensor inner = concatenate({matmul(x, w), matmul(x, transpose(w))}, 1);
  const Tensor outer = concatenate({reshape(inner, {-1}), sum(x, {0})}, 0);
  EXPECT_EQ(names({outer}), (Names{"matmul", "matmul", "sum"}));
}

TEST_F(Fusion, WritesATransposedWeightsGradientInItsOwnLayout) {
  const PrecisionScope mixed(Precision::Mixed);
  const Tensor weight = input({4, 16});
  const auto loss = [&](const Tensor& v) { return sum(sin(linear(x, transpose(v)))); };
  const Task last = tasks({value_and_grad(loss)(weight).second}).back();
  ASSERT_TRUE(last.op);
  EXPECT_EQ(last.outputs[0].shape, weight.shape());
  EXPECT_TRUE(last.epilogue->stores.at(0).view.is_dense());
}

TEST_F(Fusion, LetsAKernelWidenHalvesItself) {
  const auto all = tasks({rms_norm(cast(input({8, 16}, DType::F16), DType::F32), bias)});
  ASSERT_EQ(all.size(), 1U);
  EXPECT_EQ(all[0].inputs[0].dtype, DType::F16);
}

TEST_F(Fusion, NeverStoresADropoutMask) {
  const Tensor key = random_key(1, spy.device());
  const auto loss = [&](const Tensor& v) {
    return sum(matmul(dropout(matmul(v, w), 0.5F, fold_key(key, 7)), w));
  };
  const auto [value, gradient] = value_and_grad(loss)(x);
  int hashes = 0;
  for (const Task& task : tasks({value, gradient})) {
    if (!task.epilogue || task.epilogue->count == 1) continue;
    for (const auto& term : task.epilogue->terms) hashes += term.function == ops::Scalar::Hash;
    for (const auto& store : task.epilogue->stores) EXPECT_EQ(store.view.dtype, DType::F32);
  }
  EXPECT_EQ(hashes, 2);  // One per element forward, and one backward.
}

TEST_F(Fusion, FoldsANormIntoItsOnlyReader) {
  const Tensor row = input({1, 16});
  EXPECT_EQ(names({linear(layer_norm(row, bias, bias), w)}), (Names{"norm+matmul"}));
  const Tensor shared = layer_norm(row, bias, bias);
  EXPECT_EQ(names({linear(shared, w) + shared}), (Names{"layer_norm", "matmul"}));
}

TEST_F(Fusion, FoldsANormIntoAllOfItsReadersIfAllAreProducts) {
  const Tensor normed = rms_norm(input({1, 16}), bias);
  EXPECT_EQ(names({linear(normed, w), linear(normed, input({16, 4}))}),
            (Names{"norm+matmul", "norm+matmul"}));
}

TEST_F(Fusion, ComputesALeftOperandInItsProductUnlessAnEpilogueCan) {
  const Tensor row = input({1, 16});
  const Tensors halves = split(linear(row, input({16, 32})), 1, {16, 16});
  EXPECT_EQ(names({linear(silu(halves[0]) * halves[1], w)}), (Names{"matmul", "map+matmul"}));
  EXPECT_EQ(names({linear(gelu(linear(row, w)), w)}), (Names{"matmul", "matmul"}));
  const Tensor shared = silu(row);
  EXPECT_EQ(names({linear(shared, w) + shared}), (Names{"map", "matmul"}));
  EXPECT_EQ(names({linear(silu(x), w)}), (Names{"map", "matmul"}));  // Too many rows.
}

TEST_F(Fusion, TurnsPairsInOneMap) {
  for (const RopePairing pairing : {RopePairing::Halves, RopePairing::Adjacent}) {
    EXPECT_EQ(names({rope(input({2, 3, 4, 8}), input({1, 3, 2, 4}), pairing)}), Names{"map"});
  }
}

TEST_F(Fusion, AddsEachTermOfALongSumWhereItIsMade) {
  Tensor total = matmul(x, w);
  for (int i = 0; i < 6; ++i) total = total + matmul(input({8, 16}), w);
  for (const Task& task : tasks({total})) {
    ASSERT_TRUE(task.op);
    EXPECT_LE(task.epilogue->terms.size(), 3U);
  }
}

TEST_F(Fusion, UpdatesVariablesInPlaceInOneMap) {
  const Variable weights(input({8, 16}));
  const Variable momentum(input({8, 16}));
  const Compiled step = compile([&](const Tensors& gradient) {
    momentum.assign(momentum.value() * 0.9 + gradient[0]);
    weights.assign(weights.value() - momentum.value());
    return Tensors{};
  });
  EXPECT_EQ(step.planned_bytes({x}), 0U);
  EXPECT_EQ(spy.take_names(), (Names{"map"}));
}

TEST_F(Fusion, CopiesAnUpdateThatWouldOverwriteWhatItReads) {
  const Variable square(input({16, 16}));
  const Compiled step = compile([&](const Tensors&) {
    square.assign(matmul(square.value(), w));
    return Tensors{};
  });
  EXPECT_EQ(step.planned_bytes(), 16U * 16 * 4);
  EXPECT_EQ(spy.take_names(), (Names{"matmul", "map"}));
}

TEST_F(Fusion, GivesABackendNothingEmpty) {
  EXPECT_EQ(names({matmul(input({0, 16}), w) + bias}), Names{});
}

/// A cache of two positions with one head of size 1, so that it reads k₀, v₀, k₁, v₁.
class CacheWrites : public testing::Test {
 protected:
  /// Stores `value` as k and v. All queries are zero, so this returns the mean of the values so
  /// far.
  [[nodiscard]] Tensor feed(std::int32_t position, float value) const {
    const auto number = [&](float x) { return tensor(std::vector{x}, {1, 1, 1, 1}, spy.device()); };
    return cached_attention(number(0), number(value), number(value), cache,
                            {tensor(std::vector{position, 1}, {1, 2}, spy.device()),
                             tensor(std::vector{0}, {1, 1}, spy.device())});
  }

  SpyDevice spy;
  Variable cache{tensor(std::vector(4, 0.0F), {1, 2, 2, 1, 1}, spy.device())};
};

TEST_F(CacheWrites, FollowEachOtherInPlace) {
  const Tensors means = compile([&](const Tensors&) { return Tensors{feed(0, 2), feed(1, 4)}; })();
  EXPECT_EQ(spy.take_names(), (Names{"cached_attention", "cached_attention"}));
  EXPECT_TRUE(all_close(means[1], {3}));
  EXPECT_TRUE(all_close(cache.value(), {2, 2, 4, 4}));
}

TEST_F(CacheWrites, SpareAnOldValueThatIsStillNeeded) {
  const Tensors results = compile([&](const Tensors&) {
    const Tensor before = cache.value();
    const Tensor first = feed(0, 2);
    const Tensor between = cache.value();
    return Tensors{first, feed(1, 4), before + 1, between};
  })();
  EXPECT_TRUE(all_close(results[1], {3}));
  EXPECT_TRUE(all_close(results[2], {1, 1, 1, 1}));
  EXPECT_TRUE(all_close(results[3], {2, 2, 0, 0}));
  EXPECT_TRUE(all_close(cache.value(), {2, 2, 4, 4}));
}

TEST(Bindings, SplitASumOfTwentyTensors) {
  const SpyDevice spy({.max_bindings = 8});  // It fails the test for a task with more.
  Tensor total = zeros({2}, DType::F32, spy.device());
  for (int i = 1; i <= 20; ++i)
    total = total + tensor({1.0F, static_cast<float>(i)}, {2}, spy.device());
  EXPECT_TRUE(all_close(total, {20, 210}, 0));
}

}  // namespace
}  // namespace weft::test
