// Tensors that meet WebGPU's limits and rules. Large ones are made on the device.

#include <weft/ops.h>
#include <weft/transforms.h>

#include <cmath>
#include <numeric>

#include "support/devices.h"

namespace weft::test {
namespace {

/// Makes `x` exist in memory, so that no later kernel computes it on the fly.
Tensor stored(const Tensor& x) {
  evaluate({x});
  return x;
}

using Limits = DeviceTest;

TEST_P(Limits, ASumOfTwentyTensorsExceedsEightBindings) {
  Tensor total = zeros({33}, DType::F32, device());
  for (int i = 1; i <= 20; ++i) {
    total = total + tensor(std::vector<float>(33, static_cast<float>(i)), {33}, device());
  }
  EXPECT_TRUE(all_close(total, std::vector<double>(33, 210), 0));
}

TEST_P(Limits, ARowNeedsNoAlignment) {
  const std::vector<float> values = random_values(3 * 65, 0);
  const Tensor row = slice(tensor(values, {3, 65}, device()), 0, 1, 2);
  const std::vector<double> expected(values.begin() + 65, values.begin() + 130);
  EXPECT_TRUE(all_close(-row * -1, expected, 0));
  EXPECT_TRUE(all_close(row, expected, 0));
}

TEST_P(Limits, AnUploadNeedsNoWholeWords) {
  for (const std::int64_t count : {3, 17}) {
    std::vector<std::uint16_t> bits(count);
    std::vector<double> expected(count);
    std::iota(bits.begin(), bits.end(), 0x6400);  // The halves from 1024 on are whole numbers.
    std::iota(expected.begin(), expected.end(), 1024);
    const Tensor x = from_bytes(std::as_bytes(std::span(bits)), {count}, DType::F16, device());
    std::vector<std::uint16_t> read(count);
    x.read(std::as_writable_bytes(std::span(read)));
    EXPECT_EQ(read, bits);
    EXPECT_TRUE(all_close(cast(x, DType::F32), expected, 0));
  }
}

TEST_P(Limits, AVariableIsReadAndWrittenInPlace) {
  const Variable x(tensor({1, 2, 3}, {3}, device()));
  const Compiled twice = compile([&](const Tensors&) {
    x.assign(x.value() + x.value());
    return Tensors{};
  });
  twice();
  EXPECT_TRUE(all_close(x.value(), {2, 4, 6}, 0));
  twice();
  EXPECT_TRUE(all_close(x.value(), {4, 8, 12}, 0));
}

// Test devices fill their temporaries with NaN, and a plain device does not.
TEST_P(Limits, DirtyBuffersChangeNothing) {
  const auto gradient_on = [](const Device& on) {
    const Tensor ids = random_ids({9}, 5, 1, on);
    const auto loss = [&](const Tensor& table) {
      const Tensor x = slice(take_rows(table, ids), 1, 2, 9);
      return sum(softmax(matmul(x, transpose(x))) * random_tensor({9, 9}, 2, on));
    };
    return value_and_grad(loss)(random_tensor({13, 11}, 3, on)).second;
  };
  EXPECT_TRUE(all_close(gradient_on(device()), gradient_on(Device::open("cpu"))));
}

TEST_P(Limits, SumsAreExactAtAnySubgroupSize) {
  for (const std::int64_t count : {1, 7, 33, 65, 129, 1000}) {
    const Tensor x = stored(arange(count, DType::F32, device()) + 1);
    EXPECT_EQ(sum(x).item<std::int32_t>(), count * (count + 1) / 2);
  }
}

INSTANTIATE_TEST_SUITE_P(, Limits, testing::ValuesIn(all_devices()), device_name);

class LargeTensors : public DeviceTest {
 protected:
  static Tensor ids(const std::vector<std::int32_t>& values) {
    return tensor(values, {std::ssize(values)}, device());
  }
  static Tensor count_to(std::int64_t count) { return arange(count, DType::I32, device()); }
  static Tensor column(const Tensor& x) { return reshape(x, {-1, 1}); }
};

// Row 43,690 straddles the 128 MiB that one binding may hold.
TEST_P(LargeTensors, AnEmbeddingExceedsABinding) {
  constexpr std::int64_t kWidth = 768;
  const std::vector<std::int32_t> rows{0, 43690, 43691, 50256};
  const Tensor table = stored(cast(column(count_to(50257)) * 256 + count_to(kWidth), DType::F32));
  std::vector<double> expected;
  for (const std::int32_t row : rows) {
    for (int i = 0; i < kWidth; ++i) expected.push_back(row * 256 + i);
  }
  EXPECT_TRUE(all_close(take_rows(table, ids(rows)), expected, 0));

  const Tensor weights = random_tensor({4, kWidth}, 0, device(), 1, 2);
  const auto loss = [&](const Tensor& x) { return sum(take_rows(x, ids(rows)) * weights); };
  const Tensor gradient = stored(value_and_grad(loss)(table).second);
  EXPECT_TRUE(all_close(take_rows(gradient, ids(rows)), weights, 0));
  EXPECT_EQ(sum(not_equal(gradient, 0)).item<std::int32_t>(), 4 * kWidth);
}

// 501 MiB, where row 65,536 starts the second buffer of 256 MiB.
TEST_P(LargeTensors, AnEmbeddingExceedsABuffer) {
  constexpr std::int64_t kWidth = 2048;
  constexpr int kPeriod = 1021;
  const std::vector<std::int32_t> rows{0, 32767, 32768, 65535, 65536, 98304, 128255};
  const Tensor index = count_to(128256);
  const Tensor phase = stored(cast(index - index / kPeriod * kPeriod, DType::F16));
  const Tensor table = stored(column(phase) + stored(cast(count_to(kWidth) / 2, DType::F16)));
  std::vector<double> expected;
  for (const std::int32_t row : rows) {
    for (int i = 0; i < kWidth; ++i) expected.push_back(row % kPeriod + (i >> 1));
  }
  EXPECT_TRUE(all_close(take_rows(table, ids(rows)), expected, 0));
}

TEST_P(LargeTensors, ElementsExceedAGrid) {
  constexpr std::int64_t kCount = 65535 * 256 + 1;
  std::vector<std::int32_t> values(kCount);
  (stored(count_to(kCount)) + 1).read(std::as_writable_bytes(std::span(values)));
  std::int32_t right = 0;
  for (const std::int32_t* value = values.data(); right < kCount && *value++ == right + 1;) ++right;
  EXPECT_EQ(right, kCount);
}

TEST_P(LargeTensors, RowsExceedAGrid) {
  constexpr std::int64_t kRows = 65536;
  const std::vector<float> scores = random_values(2 * kRows, 0, -3, 3);
  std::vector<double> expected(scores.size());
  for (std::size_t i = 0; i < scores.size(); ++i) {
    expected[i] = 1 / (1 + std::exp(scores[i ^ 1U] - scores[i]));
  }
  const Tensor x = tensor(scores, {kRows, 2}, device());
  EXPECT_TRUE(all_close(softmax(x), expected));

  for (std::int64_t row = 0; row < kRows; ++row) expected[row] = -std::log(expected[2 * row]);
  expected.resize(kRows);
  EXPECT_TRUE(all_close(cross_entropy(x, zeros({kRows}, DType::I32, device())), expected));
}

INSTANTIATE_TEST_SUITE_P(, LargeTensors, testing::ValuesIn(full_size_devices()), device_name);

}  // namespace
}  // namespace weft::test
