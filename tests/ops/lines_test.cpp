// Scans, sorts and scatters at sizes that take several passes, against the standard library.

#include <weft/ops.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/devices.h"

namespace weft::test {
namespace {

using Ids = std::vector<std::int32_t>;
using Lines = DeviceTest;

// The tiles' sums take several tiles themselves.
TEST_P(Lines, ACumulativeSumHasThreeLevels) {
  const Shape shape{16'500, 9};
  const Tensor x = random_ids(shape, 1000, 1, device());
  Ids expected = x.to_vector<std::int32_t>();
  for (std::size_t i = shape[1]; i < expected.size(); ++i) expected[i] += expected[i - shape[1]];
  EXPECT_TRUE(cumulative_sum(x, 0).to_vector<std::int32_t>() == expected);
}

// 2 to the 2,500th overflows, but step by step it only ever multiplies zero.
TEST_P(Lines, LargeGatesLeaveAZeroStateAlone) {
  constexpr std::int64_t kLength = 2500;
  std::vector<float> values(kLength);
  values[kLength - 3] = 1;
  std::vector<double> expected(kLength - 3);
  expected.insert(expected.end(), {1, 2, 4});
  EXPECT_TRUE(all_close(
      linear_scan(scalar(2, DType::F32, device()), tensor(values, {kLength}, device()), 0),
      expected, 0));
}

TEST_P(Lines, TopKOfAVocabularyIsStableAndPutsNanFirst) {
  constexpr std::int64_t kCount = 32'003;
  constexpr std::int64_t kBest = 70;
  std::vector<float> values = random_values(kCount, 2, -999, 999);
  for (float& value : values) value = std::round(value);
  values[9] = -INFINITY;
  values[kCount - 1] = INFINITY;
  Ids expected(kCount);
  std::iota(expected.begin(), expected.end(), 0);
  std::ranges::stable_sort(expected, std::greater(), [&](int i) { return values[i]; });
  values[9] = -NAN;
  expected.insert(expected.begin(), 9);
  expected.resize(kBest);
  EXPECT_EQ(top_k(tensor(values, {kCount}, device()), kBest).indices.to_vector<std::int32_t>(),
            expected);
}

TEST_P(Lines, ASortOrdersEveryKindOfFloat) {
  const Tensor x =
      tensor({NAN, 0.0F, -0.0F, -INFINITY, 1e-42F, -NAN, 0.0F, -1e-42F, INFINITY}, {9}, device());
  EXPECT_EQ(sort(x).indices.to_vector<std::int32_t>(), (Ids{3, 7, 1, 2, 6, 4, 8, 0, 5}));
}

// Half of the updates meet in one place, and one of the others is NaN.
TEST_P(Lines, AScatterSumsEachPlaceApart) {
  constexpr std::int64_t kCount = 5001;
  constexpr std::int32_t kPlaces = 3000;
  Ids ids = random_ids({kCount}, kPlaces, 3, device()).to_vector<std::int32_t>();
  for (std::int64_t i = 0; i < kCount; i += 2) ids[i] = 77;
  std::vector<float> updates = random_values(kCount, 4);
  updates[1] = NAN;
  std::vector<double> expected(kPlaces, 1);
  for (std::int64_t i = 0; i < kCount; ++i) expected[ids[i]] += updates[i];

  const auto scatter = [&] {
    return scatter_add(ones({kPlaces}, DType::F32, device()), 0, tensor(ids, {kCount}, device()),
                       tensor(updates, {kCount}, device()));
  };
  EXPECT_TRUE(all_close(scatter(), expected));
  EXPECT_TRUE(all_close(scatter(), scatter(), 0));
}

INSTANTIATE_TEST_SUITE_P(, Lines, testing::ValuesIn(full_size_devices()), device_name);

using WideLines = DeviceTest;

// No f32 tells these floats apart, and no i32 holds these integers.
TEST_P(WideLines, KeepAll64Bits) {
  constexpr std::int64_t kCount = 100;
  const auto results = [](const Device& on) {
    const Tensor ids = random_ids({kCount}, 30, 7, on);
    const Tensor x = cast(random_tensor({kCount}, 8, on), DType::F64) * 1e-10 - 0.5;
    const Tensor large = (cast(ids, DType::I64) - 15) * (std::int64_t{1} << 40);
    evaluate({x, large});
    return Tensors{top_k(x, 3).indices, linear_scan(x, x, 0), scatter_add(x, 0, ids, x),
                   cumulative_sum(sort(large).values, 0)};
  };
  const Tensors actual = results(device());
  const Tensors expected = results(test::device("cpu"));
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(all_close(actual[i], expected[i], 1e-14)) << "result " << i;
  }
}

std::vector<std::string> wide_gpus() {
  std::vector<std::string> names = full_size_devices();
  std::erase(names, "cpu");
  std::erase(names, "baseline");
  return names;
}

INSTANTIATE_TEST_SUITE_P(, WideLines, testing::ValuesIn(wide_gpus()), device_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(WideLines);

TEST(LinesOnTheCpu, ACumulativeSumOfFloatsDoesNotStandStill) {
  const Tensor ones_after = pad(ones({100}, DType::F32, device()), 0, 1, 0, 0x1p24);
  EXPECT_EQ(select(cumulative_sum(ones_after, 0), 0, -1).item<double>(), 0x1p24 + 100);
}

TEST(LinesOnTheCpu, WideLinesAreCutAmongThreads) {
  const Tensor x = random_tensor({40, 600}, 5, device());
  const Tensor triangle = tril(ones({40, 40}, DType::F32, device()));
  EXPECT_TRUE(all_close(cumulative_sum(x, 0), matmul(triangle, x)));

  const Tensor ids = random_ids({40}, 100, 6, device());
  EXPECT_TRUE(
      all_close(scatter_add(zeros({100, 600}, DType::F32, device()), 0, unsqueeze(ids, 1), x),
                matmul(transpose(one_hot(ids, 100)), x)));
}

}  // namespace
}  // namespace weft::test
