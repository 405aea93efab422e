// The op table's products are small. These are large enough to be cut into blocks, bands and
// streams, and ragged at the end of each.

#include <weft/ops.h>
#include <weft/quantized.h>

#include <array>
#include <cmath>
#include <vector>

#include "quant/rows.h"
#include "quant/types.h"
#include "support/devices.h"
#include "support/simd_test.h"

namespace weft::cpu {
namespace {

Tensor wide(const Tensor& x) { return cast(x, DType::F64); }

/// Weights [rows, width] whose sums of products stay near 1.
QuantizedMatrix random_matrix(BlockType type, std::int64_t rows, std::int64_t width,
                              const Device& device) {
  ThreadPool pool(1);
  const Shape shape{rows, quant::row_words(type, width)};
  std::vector<std::uint32_t> words(element_count(shape));
  quant::pack_random(type, width, 1 / std::sqrt(static_cast<float>(width)), 1, words, pool);
  return {tensor(words, shape, device), type, width};
}

/// Kernels keep the instruction set that they were bound with, so each test opens a device.
class Products : public test::SimdTest {
 protected:
  Device cpu = Device::open("cpu", {.threads = 3});
};

TEST_P(Products, MatchF64InEveryLayout) {
  const auto operand = [&](std::int64_t rows, std::int64_t columns, bool transposed) {
    return transposed ? transpose(test::random_tensor({columns, rows}, 1, cpu))
                      : test::random_tensor({rows, columns}, 2, cpu);
  };
  // Sums are left in the result only if its columns are whole tiles.
  for (const auto& [m, n, k] :
       {std::array{55, 64, 519}, {601, 37, 9}, {7, 531, 261}, {2, 531, 67}}) {
    for (const int layout : {0, 1, 2, 3}) {
      const Tensor a = operand(m, k, layout % 2 == 1);
      const Tensor b = operand(k, n, layout / 2 == 1);
      EXPECT_TRUE(test::all_close(matmul(a, b), matmul(wide(a), wide(b)), 1e-4))
          << m << " x " << n << " x " << k << ", layout " << layout;
    }
  }
}

TEST_P(Products, MatchF64ForEveryBlockType) {
  for (const quant::TypeInfo& info : quant::all_types()) {
    const std::int64_t width = info.block_size == quant::kUnit ? 21 * quant::kUnit : 1024;
    const QuantizedMatrix weights = random_matrix(info.type, 21, width, cpu);
    for (const std::int64_t rows : {1, 7, 53}) {
      const Tensor x = test::random_tensor({rows, width}, 3, cpu);
      const Tensor expected = matmul(wide(x), transpose(wide(dequantize(weights))));
      EXPECT_TRUE(test::all_close(project(x, weights), expected, 1e-4)) << info.name << " " << rows;
    }
  }
}

TEST_P(Products, ReadQuantisedWordsOfAnyStride) {
  const QuantizedMatrix weights = random_matrix(BlockType::Q5_0, 9, 96, cpu);
  const Tensor columns = transpose(weights.packed());
  const Tensor stored = tensor(columns.to_vector<std::uint32_t>(), columns.shape(), cpu);
  const QuantizedMatrix strided(transpose(stored), weights.type(), weights.width());
  for (const std::int64_t rows : {1, 13}) {
    const Tensor x = test::random_tensor({rows, 96}, 4, cpu);
    EXPECT_TRUE(test::all_close(project(x, strided), project(x, weights), 0));
  }
}

TEST_P(Products, RoundEachUnitOfXOnItsOwnScale) {
  const QuantizedMatrix weights = random_matrix(BlockType::Q8_0, 3, 64, cpu);
  const std::vector<float> w = dequantize(weights).to_vector<float>();
  for (const std::int64_t rows : {4, 13}) {
    std::vector<float> x(rows * 64);
    x[0] = 1e30F;
    x[64 + 33] = 1e-30F;
    x[128 + 5] = NAN;
    x[192 + 40] = INFINITY;
    const std::vector<float> y = project(tensor(x, {rows, 64}, cpu), weights).to_vector<float>();
    for (std::int64_t n = 0; n < 3; ++n) {
      EXPECT_NEAR(y[n] / 1e30F, w[n * 64], 1e-6);
      EXPECT_NEAR(y[3 + n] / 1e-30F, w[(n * 64) + 33], 1e-6);
      EXPECT_TRUE(std::isnan(y[6 + n]));
      EXPECT_FALSE(std::isfinite(y[9 + n]));
    }
    for (std::size_t i = 12; i < y.size(); ++i) EXPECT_EQ(y[i], 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, Products, test::simd_targets(), test::simd_target_name);

}  // namespace
}  // namespace weft::cpu
