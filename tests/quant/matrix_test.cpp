#include <weft/ops.h>
#include <weft/quantized.h>
#include <weft/transforms.h>

#include <cmath>

#include "quant/rows.h"
#include "quant/types.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/simd_test.h"

// The op table compares the other devices with the CPU.

namespace weft::test {
namespace {

/// A random matrix, and its weights as they are decoded from a file's blocks.
struct Sample {
  Sample(BlockType type, std::int64_t rows, std::int64_t width, const Device& device) {
    ThreadPool pool(1);
    const Shape shape{rows, quant::row_words(type, width)};
    std::vector<std::uint32_t> words(element_count(shape));
    std::vector<std::byte> blocks(rows * quant::row_bytes(type, width));
    std::vector<float> values(rows * width);
    quant::pack_random(type, width, 0.05F, 1, words, pool);
    quant::unpack(type, width, words, blocks, pool);
    quant::decode(type, width, blocks, values, pool);
    matrix = {tensor(words, shape, device), type, width};
    weights = tensor(values, {rows, width}, device);
  }

  QuantizedMatrix matrix;
  Tensor weights;
};

// Random bytes reach scales that `Sample` never has.
TEST(QuantizedMatrix, DecodesAnyBlockAsTheHostDoes) {
  ThreadPool pool(1);
  for (const quant::TypeInfo& info : quant::all_types()) {
    const std::int64_t width = 11 * info.block_size;
    std::vector<std::byte> blocks;
    for (const float value : random_values(2 * quant::row_bytes(info.type, width), 3, 0, 256)) {
      // Without this bit no scale is infinite or NaN.
      blocks.push_back(static_cast<std::byte>(static_cast<int>(value)) &
                       std::byte(blocks.size() % 2 == 1 ? 0xBF : 0xFF));
    }
    const Shape shape{2, quant::row_words(info.type, width)};
    std::vector<std::uint32_t> words(element_count(shape));
    std::vector<float> expected(2 * width);
    quant::pack(info.type, width, blocks, words, pool);
    quant::decode(info.type, width, blocks, expected, pool);
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      const SimdTarget chosen(target);
      const QuantizedMatrix matrix(tensor(words, shape, device()), info.type, width);
      EXPECT_TRUE(dequantize(matrix).to_vector<float>() == expected)
          << info.name << " with " << hwy::TargetName(target);
    }
  }
}

/// The CPU rounds each 32 activations to whole multiples of 1 / 32512 of their peak. These are such
/// multiples already, so a product with them is as exact as one in f32.
Tensor unrounded_activations(const Shape& shape) {
  std::vector<float> values = random_values(element_count(shape), 3);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = i % 32 == i / 32 % 32 ? 1 : std::round(values[i] * 32512) / 32512;
  }
  return tensor(values, shape, device());
}

TEST(QuantizedMatrix, MultipliesLikeItsWeights) {
  for (const quant::TypeInfo& info : quant::all_types()) {
    const std::int64_t width = info.block_size == 32 ? 19 * 32 : 3 * 256;
    const Sample sample(info.type, 301, width, device());
    const Tensor bias = random_tensor({301}, 2, device());
    for (const Shape& shape : {Shape{width}, Shape{3, width}, Shape{5, 11, width}}) {
      const Tensor x = unrounded_activations(shape);
      EXPECT_TRUE(all_close(project(x, sample.matrix, bias),
                            linear(x, transpose(sample.weights), bias), 1e-5))
          << info.name << " " << to_string(shape);
    }
  }
}

// One row takes kernels that sum bytes' products in 16 bits. The largest codes, times activations
// whose bytes are -126 and -128, come closest to filling those sums.
TEST(QuantizedMatrix, MultipliesOneRowWithEveryInstructionSet) {
  constexpr std::int64_t kWidth = 512;
  const auto after_each_peak = [](float rest) {
    std::vector<float> values(kWidth, rest);
    for (std::size_t i = 0; i < values.size(); i += 16) values[i] = -1;
    return tensor(values, {1, kWidth}, device());
  };
  for (const quant::TypeInfo& info : quant::all_types()) {
    std::vector<std::pair<Tensor, QuantizedMatrix>> cases{
        {unrounded_activations({1, kWidth}), Sample(info.type, 37, kWidth, device()).matrix}};
    if (quant::can_encode(info.type)) {
      cases.emplace_back(after_each_peak(-32384.0F / 32512),
                         quantize(after_each_peak(0.99F), info.type));
    }
    for (const auto& [x, matrix] : cases) {
      const Tensor expected = linear(x, transpose(dequantize(matrix)));
      for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
        const SimdTarget chosen(target);
        EXPECT_TRUE(all_close(project(x, matrix), expected, 1e-5))
            << info.name << " with " << hwy::TargetName(target);
      }
    }
  }
}

// An activation below 1 is off by at most 2⁻¹⁶, evenly spread, so its error has the deviation
// 2⁻¹⁶ / √3. A product's error then has that times the length of the weights' row.
TEST(QuantizedMatrix, LosesOnlyTheRoundingOfActivationsTo16Bits) {
  const Sample sample(BlockType::Q4_0, 301, 19 * 32, device());
  const Tensor x = random_tensor({3, 19 * 32}, 3, device());
  const Tensor error = project(x, sample.matrix) - linear(x, transpose(sample.weights));
  const Tensor deviation = sqrt(sum(square(sample.weights), {1})) * 0x1p-16 / std::sqrt(3.0);
  EXPECT_LT(max(abs(error) / deviation).item<float>(), 5);
}

TEST(QuantizedMatrix, TakesWordsWithAnyStrides) {
  const Sample sample(BlockType::Q5_1, 5, 96, device());
  const Tensor columns = transpose(sample.matrix.packed());
  const Tensor stored = tensor(columns.to_vector<std::uint32_t>(), columns.shape(), device());
  const QuantizedMatrix matrix(transpose(stored), BlockType::Q5_1, 96);
  const Tensor x = random_tensor({1, 96}, 2, device());
  EXPECT_TRUE(all_close(dequantize(matrix), sample.weights, 0));
  EXPECT_TRUE(all_close(project(x, matrix), project(x, sample.matrix), 0));
}

TEST(QuantizedMatrix, TakesRowsAndZerosOutside) {
  const Sample sample(BlockType::Q4_K, 7, 256, device());
  const Tensor ids = tensor(std::vector{6, 0, 7, -1, 3, 3}, {2, 3}, device());
  EXPECT_TRUE(all_close(take_rows(sample.matrix, ids), take_rows(sample.weights, ids), 0));
}

TEST(QuantizedMatrix, GivesHalvesOnlyInMixedPrecision) {
  const Sample sample(BlockType::Q8_0, 4, 32, device());
  const Tensor x = random_tensor({2, 32}, 2, device());
  EXPECT_EQ(project(cast(x, DType::F16), sample.matrix).dtype(), DType::F32);
  const PrecisionScope mixed(Precision::Mixed);
  EXPECT_EQ(project(x, sample.matrix).dtype(), DType::F16);
}

TEST(QuantizedMatrix, IsMadeFromWeights) {
  const Tensor weights = random_tensor({3, 64}, 1, device());
  // A step is at most 1/119 of the largest weight.
  EXPECT_TRUE(all_close(dequantize(quantize(weights, BlockType::Q8_0)), weights, 1.0 / 119));
}

TEST(QuantizedMatrix, RefusesWhatDoesNotFit) {
  constexpr ErrorKind kInvalid = ErrorKind::InvalidArgument;
  const Sample sample(BlockType::Q4_0, 4, 64, device());
  const Tensor x = random_tensor({2, 64}, 2, device());
  EXPECT_TRUE(fails([&] { (void)quantize(x, BlockType::Q4_K); }, kInvalid, {"64", "q4_k", "256"}));
  EXPECT_TRUE(
      fails([&] { (void)quantize(reshape(x, {128}), BlockType::Q4_0); }, kInvalid, {"[128]"}));
  EXPECT_TRUE(fails([&] { (void)QuantizedMatrix(sample.matrix.packed(), BlockType::Q8_0, 64); },
                    kInvalid, {"q8_0", "u32[4, 12]"}));
  EXPECT_TRUE(fails([&] { (void)project(transpose(x), sample.matrix); }, kInvalid, {"[64, 2]"}));
  EXPECT_TRUE(fails([&] { (void)project(x, sample.matrix, x); }, kInvalid, {"bias [4]"}));
  EXPECT_TRUE(fails([&] { (void)project(cast(x, DType::I32), sample.matrix); }, kInvalid, {"i32"}));
}

}  // namespace
}  // namespace weft::test
