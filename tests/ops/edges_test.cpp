// Ops at their edges: empty tensors, bounds, infinities and wrong arguments.

#include <weft/losses.h>
#include <weft/ops.h>
#include <weft/transforms.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "support/devices.h"
#include "support/expect_error.h"

namespace weft::test {
namespace {

Tensor floats(const Shape& shape) { return random_tensor(shape, 0, device()); }
Tensor ids(const Shape& shape) { return zeros(shape, DType::I32, device()); }

template <class T = float>
Tensor list(const std::vector<T>& values) {
  return tensor(values, {std::ssize(values)}, device());
}

Tensor slope_of(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
  return value_and_grad([&](const Tensor& v) { return sum(function(v)); })(x).second;
}

TEST(Edges, EveryOpTakesAnEmptyTensorAndHasItsGradient) {
  const std::vector<std::pair<std::function<Tensor(const Tensor&)>, Shape>> cases{
      {[](const Tensor& x) { return flatten(x); }, {0}},
      {[](const Tensor& x) { return slice(x, 1, {}, {}, -2); }, {3, 0}},
      {[](const Tensor& x) { return slice(x, 0, {}, {}, -2); }, {2, 0}},
      {[](const Tensor& x) { return select(x, 0, -1); }, {0}},
      {[](const Tensor& x) { return stack({x, x}, -1); }, {3, 0, 2}},
      {[](const Tensor& x) { return pad(x, 1, 1, 1); }, {3, 2}},
      {[](const Tensor& x) { return tile(repeat(x, 2, 1), {2, 2}); }, {6, 0}},
      {[](const Tensor& x) { return prod(x, 1) - 1; }, {3}},
      {[](const Tensor& x) { return einsum("ij,kj->ik", {x, x}); }, {3, 3}},
      {[](const Tensor& x) { return tril(x); }, {3, 0}},
      {[](const Tensor& x) { return take(x, 1, ids({20})); }, {3, 20}},
      {[](const Tensor& x) { return take(x, 0, ids({20})); }, {20, 0}},
      {[](const Tensor& x) { return gather(x, 1, ids({1, 0})); }, {3, 0}},
      {[](const Tensor& x) { return scatter_add(x, 1, ids({3, 2}), floats({3, 2})); }, {3, 0}},
      {[](const Tensor& x) { return scatter_add(floats({3, 2}) * 0, 1, ids({3, 0}), x); }, {3, 2}},
      {[](const Tensor& x) { return variance(x, {0}); }, {0}},
      {[](const Tensor& x) { return exp(logsumexp(x, {1})); }, {3}},
      {[](const Tensor& x) { return softmax(x) + log_softmax(x); }, {3, 0}},
      {[](const Tensor& x) { return cumulative_sum(x, 1); }, {3, 0}},
      {[](const Tensor& x) { return linear_scan(x, x, 1, floats({3})); }, {3, 0}},
      {[](const Tensor& x) { return sort(x).values; }, {3, 0}},
      {[](const Tensor& x) { return top_k(x, 2, 0).values; }, {2, 0}},
      {[](const Tensor& x) { return matmul(x, floats({0})); }, {3}},
      {[](const Tensor& x) { return mse_loss(x, x) + binary_cross_entropy(x, x); }, {}},
      {[](const Tensor& x) { return cross_entropy_loss(transpose(x), ids({0})); }, {}},
      {[](const Tensor& x) { return nll_loss(transpose(x), ids({0})); }, {}},
      {[](const Tensor& x) { return categorical_entropy(x); }, {3}},
  };
  const Tensor x = floats({3, 0});
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto& [function, shape] = cases[i];
    EXPECT_TRUE(all_close(function(x), zeros(shape, DType::F32, device()), 0)) << "case " << i;
    EXPECT_TRUE(all_close(slope_of(function, x), x)) << "case " << i;
  }
}

TEST(Edges, RandintIsUniformEvenOverAWideRange) {
  // A plain remainder of 32 bits would put half of the draws in the first third of this range.
  constexpr std::int64_t kEnd = 3 << 29;
  const Tensor wide = randint(-kEnd, kEnd, {30000}, random_key(1, device()));
  EXPECT_NEAR(mean(wide < -kEnd / 3).item<float>(), 1.0 / 3, 0.015);
  EXPECT_TRUE(all(wide >= -kEnd && wide < kEnd).item<bool>());
  const Tensor dice = randint(1, 7, {30000}, random_key(2, device()));
  EXPECT_TRUE(all_close(mean(one_hot(dice, 8), 0),
                        {0, 1. / 6, 1. / 6, 1. / 6, 1. / 6, 1. / 6, 1. / 6, 0}, 0.01));
}

TEST(Edges, OpsMakeEmptyTensors) {
  for (const Tensor& empty :
       {arange(3, 1, 1, DType::I32, device()), linspace(0, 1, 0, DType::F32, device()),
        eye(0, DType::F32, device()), one_hot(ids({2}), 0), top_k(floats({4}), 0).values,
        take(floats({4}), 0, ids({0})), categorical(floats({0, 4}), random_key(0, device()))}) {
    EXPECT_TRUE(empty.to_vector<float>().empty());
  }
}

TEST(Edges, EverySliceOfAShortAxisIsPythons) {
  for (const std::int64_t extent : {5, 6}) {
    const Tensor x = arange(extent, DType::I32, device());
    for (std::int64_t begin = 0; begin < extent; ++begin) {
      for (const std::int64_t step : {-9, -3, -2, -1, 1, 2, 3, 4, 9}) {
        std::vector<double> expected;
        for (auto i = begin; i >= 0 && i < extent; i += step)
          expected.push_back(static_cast<double>(i));
        EXPECT_TRUE(all_close(slice(x, 0, begin - extent, {}, step), expected, 0))
            << begin << "::" << step << " of " << extent;
      }
    }
  }
  const Tensor x = list({1, 2, 3});
  EXPECT_TRUE(all_close(slice(x, 0, 3, {}, -1), {3, 2, 1}));
  EXPECT_TRUE(
      all_close(slice(x, 0, {}, {}, std::numeric_limits<std::int64_t>::min()), std::vector{3.0}));
}

TEST(Edges, IndicesBeyondAnAxisReadZeroAndWriteNothing) {
  const Tensor x = list({1, 2, 3});
  const Tensor wide = list<std::int64_t>({-3, -4, 3, (std::int64_t{1} << 32) + 1, -1});
  EXPECT_TRUE(all_close(take(x, 0, wide), {1, 0, 0, 0, 3}));
  EXPECT_TRUE(all_close(take(x, 0, list<std::uint32_t>({1, 0xFFFFFFFFU})), {2, 0}));
  EXPECT_TRUE(all_close(scatter_add(x, 0, wide, scalar(10, DType::F32, device())), {11, 2, 13}));
}

TEST(Edges, MakingKeepsItsEndsAndItsType) {
  const Tensor ramp = linspace(0.1, 0.7, 1000, DType::F32, device());
  EXPECT_TRUE(all_close(slice(ramp, 0, {}, {}, 999), {0.1F, 0.7F}, 0));
  EXPECT_TRUE(all_close(arange(5, 0, -2, DType::U32, device()), {5, 3, 1}, 0));
  EXPECT_TRUE(all_close(tril(ones({2, 2}, DType::Bool, device())), {1, 0, 1, 1}, 0));
  for (const DType dtype :
       {DType::F16, DType::BF16, DType::F64, DType::I64, DType::U32, DType::Bool}) {
    const Tensor one = scalar(1, dtype, device());
    EXPECT_EQ(one.dtype(), dtype);
    EXPECT_EQ(one.item<double>(), 1);
    const Tensor line = eye(1, 3, dtype, device());
    EXPECT_TRUE(all_close(sort(line).values, {0, 0, 1}, 0)) << to_string(dtype);
    EXPECT_TRUE(all_close(cumulative_sum(flip(line, 1), 1), {0, 0, 1}, 0)) << to_string(dtype);
    EXPECT_EQ(argmin(line, 1).item<std::int32_t>(), 1);
  }
}

TEST(Edges, StatisticsSurviveOffsetsAndInfinities) {
  EXPECT_NEAR(variance(list({10001, 10002, 10003})).item<double>(), 2.0 / 3, 1e-6);
  const auto deviation = [](const Tensor& x) { return standard_deviation(x); };
  EXPECT_TRUE(all_close(slope_of(deviation, list({2, 2, 2})), {0, 0, 0}));
  const Tensor rows = reshape(list({-INFINITY, -INFINITY, INFINITY, 0, -INFINITY, 3}), {3, 2});
  EXPECT_TRUE(all_close(logsumexp(rows, {1}), {-HUGE_VAL, HUGE_VAL, 3}));
}

TEST(Edges, LossesSurviveCertaintyAndMasks) {
  constexpr LossReduction kNone = LossReduction::None;
  const Tensor p = list({0, 1, 0, 1});
  const auto entropy = [&](const Tensor& x) {
    return binary_cross_entropy(x, list({0, 1, 1, 0}), kNone);
  };
  EXPECT_TRUE(all_close(entropy(p), {0, 0, 100, 100}));
  EXPECT_TRUE(all_close(slope_of(entropy, p), {1, -1, 0, 0}));
  EXPECT_TRUE(all_close(binary_cross_entropy_with_logits(list({-1e4F, 1e4F}), list({1, 1}), kNone),
                        {1e4, 0}));

  const Tensor masked = list({0, -INFINITY, 0});
  EXPECT_NEAR(categorical_entropy(masked).item<double>(), std::numbers::ln2, 1e-6);
  EXPECT_TRUE(all_close(slope_of([](const Tensor& x) { return categorical_entropy(x); }, masked),
                        {0, 0, 0}));
  const auto likelihood = [](const Tensor& x) { return categorical_log_probability(x, ids({})); };
  EXPECT_TRUE(all_close(slope_of(likelihood, masked), {0.5, 0, -0.5}));

  const Tensor logits = floats({2, 3});
  EXPECT_EQ(cross_entropy_loss(logits, list<std::int32_t>({-100, 50256}), {.ignore_index = 50256})
                .item<float>(),
            0);
  EXPECT_TRUE(std::isnan(cross_entropy_loss(logits, list<std::int32_t>({0, 3})).item<float>()));
}

// The bounds are four standard errors of 40,000 draws.
TEST(Edges, CategoricalDrawsFollowTheSoftmax) {
  const Tensor logits = broadcast_to(log(list({1, 0, 3, 4})) + 50, {40'000, 4});
  const Tensor shares = mean(one_hot(categorical(logits, random_key(3, device())), 4), {0});
  EXPECT_TRUE(all_close(shares, {0.125, 0, 0.375, 0.5}, 0.01));
  EXPECT_EQ(select(shares, 0, 1).item<float>(), 0);
}

TEST(Edges, WrongArgumentsAreRefusedByName) {
  const Tensor x = floats({2, 3});
  EXPECT_REFUSED(scalar(0.5, DType::I32, device()), "0.5", "i32");
  EXPECT_REFUSED(arange(0, 1, 0, DType::F32, device()), "arange", "steps of 0");
  EXPECT_REFUSED(arange(1, -3, -1, DType::U32, device()), "-2", "u32");
  EXPECT_REFUSED(linspace(0, 1, 3, DType::I32, device()), "linspace", "floating");
  EXPECT_REFUSED(eye(-1, DType::F32, device()), "eye");
  EXPECT_REFUSED(categorical(floats({2, 0}), random_key(0, device())), "categorical", "[2, 0]");
  EXPECT_REFUSED(squeeze(x, 0), "squeeze", "[2, 3]");
  EXPECT_REFUSED(unsqueeze(x, 3), "from -3 to 2");
  EXPECT_REFUSED(flatten(x, 1, 0), "flatten");
  EXPECT_REFUSED(slice(x, 1, {}, {}, 0), "step", "must not be 0");
  EXPECT_REFUSED(slice_update(x, floats({3}), 1, 0, 2), "slice_update", "[2, 2]");
  EXPECT_REFUSED(repeat(x, -1, 0), "repeat");
  EXPECT_REFUSED(tile(x, {2, -1}), "tile");
  EXPECT_REFUSED(randint(3, 3, {2}, random_key(0, device())), "randint");
  EXPECT_REFUSED(select(x, 0, 2), "select", "index 2");
  EXPECT_REFUSED(stack({x, floats({3})}), "stack", "f32[3]");
  EXPECT_REFUSED(pad(x, 0, -1, 0), "pad", "slice");
  EXPECT_REFUSED(take(x, 0, x), "take", "integers");
  EXPECT_REFUSED(take(x, 2, ids({1})), "axis 2");
  EXPECT_REFUSED(gather(x, 1, ids({2})), "gather", "one rank");
  EXPECT_REFUSED(gather(x, 1, ids({3, 1})), "gather", "broadcast");
  EXPECT_REFUSED(scatter_add(x, 1, ids({4, 1}), floats({4, 1})), "scatter_add", "f32[4, 1]");
  EXPECT_REFUSED(scatter_add(ids({2, 3}), 1, ids({2, 3}), x), "scatter_add", "floats");
  EXPECT_REFUSED(tril(floats({3})), "tril", "matrices");
  EXPECT_REFUSED(top_k(x, 4), "top_k", "[2, 3]");
  EXPECT_REFUSED(linear_scan(x, x, 1, floats({3})), "linear_scan", "[2]");
  EXPECT_REFUSED(matmul(floats({2}), floats({3})), "matmul", "f32[2], f32[3]");
  EXPECT_REFUSED(mse_loss(floats({3}), floats({3, 1})), "mse_loss", "one shape");
  EXPECT_REFUSED(nll_loss(x, ids({3})), "nll_loss", "i32[3]");
  EXPECT_REFUSED(cross_entropy_loss(x, ids({2}), {.row_weights = floats({3})}), "weight", "[3]");
  EXPECT_REFUSED(cross_entropy_loss(x, ids({2}), {.label_smoothing = 2}), "smoothing");
}

}  // namespace
}  // namespace weft::test
