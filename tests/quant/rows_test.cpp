#include "quant/rows.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "base/ascii.h"
#include "base/sha256.h"
#include "oracle/answers.h"
#include "quant/types.h"
#include "support/devices.h"
#include "support/expect_error.h"
#include "support/simd_test.h"

namespace weft::test {
namespace {

using Bytes = std::vector<std::byte>;
using Floats = std::vector<float>;
using Words = std::vector<std::uint32_t>;

constexpr std::int64_t kWidth = 256;
constexpr std::array kEncodable{BlockType::Q4_0, BlockType::Q5_0, BlockType::Q8_0,
                                BlockType::Q4_K, BlockType::Q5_K, BlockType::Q6_K};

class Conversions : public testing::Test {
 protected:
  Floats decode(BlockType type, const Bytes& blocks) {
    const quant::TypeInfo& info = quant::info_of(type);
    Floats weights(blocks.size() / info.block_bytes * info.block_size);
    quant::decode(type, info.block_size, blocks, weights, pool);
    return weights;
  }

  Bytes encode(BlockType type, const Floats& weights) {
    Bytes blocks(quant::row_bytes(type, std::ssize(weights)));
    quant::encode(type, kWidth, weights, blocks, pool);
    return blocks;
  }

  Words pack(BlockType type, std::int64_t width, const Bytes& blocks) {
    Words words(blocks.size() / quant::row_bytes(type, width) * quant::row_words(type, width), ~0U);
    quant::pack(type, width, blocks, words, pool);
    return words;
  }

  Bytes unpack(BlockType type, std::int64_t width, const Words& words) {
    Bytes blocks(words.size() / quant::row_words(type, width) * quant::row_bytes(type, width),
                 std::byte{0xFF});
    quant::unpack(type, width, words, blocks, pool);
    return blocks;
  }

  double squared_error(BlockType type, const Floats& weights) {
    const Floats decoded = decode(type, encode(type, weights));
    double sum = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) sum += std::pow(decoded[i] - weights[i], 2);
    return sum;
  }

  ThreadPool pool{3};
};

Bytes from_hex(std::string_view text) {
  Bytes bytes;
  for (std::size_t i = 0; i < text.size(); i += 2) {
    bytes.push_back(std::byte{*ascii::parse<std::uint8_t>(text.substr(i, 2), 16)});
  }
  return bytes;
}

Bytes random_bytes(std::int64_t count) {
  Bytes bytes;
  for (const float value : random_values(count, 1, 0, 256)) {
    bytes.push_back(static_cast<std::byte>(static_cast<int>(value)));
  }
  return bytes;
}

/// The weights that blocks.py gave to llama-quantize.
Floats oracle_weights() {
  Floats weights;
  std::uint32_t state = 1;
  for (int i = 0; i < 16 * kWidth; ++i) {
    int total = 0;
    for (int term = 0; term < 4; ++term) {
      state = (state * 1664525U) + 1013904223U;
      total += static_cast<int>(state >> 22U) - 512;
    }
    const int size = (i % 61 == 0 ? 4 : 1) * (2 + (i / 48 % 5));
    weights.push_back(static_cast<float>(total * size) * 0x1p-17F);
  }
  return weights;
}

TEST_F(Conversions, DecodeLlamaCppsBlocksAsTheGgufPackageDoes) {
  for (const quant::TypeInfo& info : quant::all_types()) {
    if (info.type == BlockType::Q8_K) continue;
    const Json& answer = answers("blocks").at(info.name);
    EXPECT_EQ(quant::type_numbered(answer.get<std::uint32_t>("number")), info.type);
    Floats weights = decode(info.type, from_hex(answer.get<std::string>("blocks")));
    for (float& weight : weights) weight += 0.0F;
    EXPECT_EQ(sha256(std::as_bytes(std::span(weights))), answer.get<std::string>("decoded_sha256"))
        << info.name;
  }
}

TEST_F(Conversions, ReadAndWriteQ8KAsItIsPublished) {
  struct {
    float scale = 0.1F;
    std::array<std::int8_t, 256> levels{};
    std::array<std::int16_t, 16> sums{};
  } published;
  Floats expected;
  for (int i = 0; i < 256; ++i) {
    const int level = (i * 37 % 256) - 128;
    published.levels[i] = static_cast<std::int8_t>(level);
    published.sums[i / 16] = static_cast<std::int16_t>(published.sums[i / 16] + level);
    expected.push_back(published.scale * static_cast<float>(level));
  }
  Bytes block(sizeof published);
  std::memcpy(block.data(), &published, block.size());

  EXPECT_EQ(quant::type_numbered(15), BlockType::Q8_K);
  EXPECT_EQ(decode(BlockType::Q8_K, block), expected);
  EXPECT_EQ(unpack(BlockType::Q8_K, kWidth, pack(BlockType::Q8_K, kWidth, block)), block);
}

TEST_F(Conversions, KeepEveryBitThroughPacking) {
  for (const quant::TypeInfo& info : quant::all_types()) {
    const std::int64_t width = 3 * info.block_size;
    // Enough rows for several threads.
    Bytes blocks = random_bytes(140'000 / width * quant::row_bytes(info.type, width));
    const Words words = pack(info.type, width, blocks);
    // Random bytes have wrong sums.
    if (info.type == BlockType::Q8_K) blocks = unpack(info.type, width, words);
    EXPECT_TRUE(unpack(info.type, width, words) == blocks) << info.name;
    EXPECT_TRUE(pack(info.type, width, blocks) == words) << info.name;
  }
}

TEST_F(Conversions, PackPlanesAsTheFormatSays) {
  // A Q5_0 block of scale 1 whose only codes are 0x13 for weight 6, and 0x05 for weight 31.
  const Bytes block = from_hex("003c4000000000000000000003000000000000000050");
  EXPECT_EQ(pack(BlockType::Q5_0, 32, block),
            (Words{0x00300000, 0, 0, 0x50000000, 0x00020000, 0x3C00, 0, 0}));
}

TEST_F(Conversions, AddLittleToTheSizeOfARow) {
  for (const quant::TypeInfo& info : quant::all_types()) {
    EXPECT_LE(4.0 * quant::row_words(info.type, 2048), 1.08 * quant::row_bytes(info.type, 2048))
        << info.name;
  }
}

TEST_F(Conversions, QuantiseAtLeastAsWellAsLlamaCpp) {
  const Floats weights = oracle_weights();
  ASSERT_EQ(sha256(std::as_bytes(std::span(weights))),
            answers("blocks").get<std::string>("weights_sha256"));
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    const SimdTarget chosen(target);
    for (const BlockType type : kEncodable) {
      // Equal errors can differ by the rounding of the stored one to seven digits.
      EXPECT_LE(squared_error(type, weights),
                answers("blocks").at(to_string(type)).get<double>("squared_error") * (1 + 5e-7))
          << to_string(type) << " with " << hwy::TargetName(target);
    }
  }
}

// Rounding to the 16 levels of the coarsest type errs by at most 1/16 of the largest weight.
TEST_F(Conversions, QuantiseFlatLopsidedTinyAndHugeBlocks) {
  const std::vector<std::pair<float, float>> ranges{
      {0, 0}, {1, 1}, {-1, -1}, {0.9F, 1}, {-1, -0.9F}, {-1e-4F, 1e-4F}, {-65504, 65504}};
  for (const BlockType type : kEncodable) {
    for (const auto& [low, high] : ranges) {
      const double error = squared_error(type, random_values(kWidth, 2, low, high));
      EXPECT_LE(std::sqrt(error / kWidth), std::max(-low, high) / 16)
          << to_string(type) << " from " << low << " to " << high;
    }
    EXPECT_LE(squared_error(type, Floats(kWidth, 1e-40F)), 1e-70) << to_string(type);
  }
}

TEST_F(Conversions, MakeRandomWeightsOfTheDeviationAskedFor) {
  constexpr float kDeviation = 0.02F;
  for (const quant::TypeInfo& info : quant::all_types()) {
    Words words(64 * quant::row_words(info.type, kWidth));
    quant::pack_random(info.type, kWidth, kDeviation, 5, words, pool);
    const Bytes blocks = unpack(info.type, kWidth, words);
    EXPECT_TRUE(pack(info.type, kWidth, blocks) == words) << info.name;

    const Floats weights = decode(info.type, blocks);
    double mean = 0;
    double variance = 0;
    for (const double weight : weights) {
      mean += weight / std::ssize(weights);
      variance += weight * weight / std::ssize(weights);
    }
    EXPECT_NEAR(mean, 0, 0.1 * kDeviation) << info.name;
    EXPECT_NEAR(std::sqrt(variance), kDeviation, 0.05 * kDeviation) << info.name;
  }
}

TEST_F(Conversions, RefuseBadWidthsAndSizes) {
  constexpr ErrorKind kInvalid = ErrorKind::InvalidArgument;
  Bytes blocks(2 * 18);
  Floats weights(32);
  for (const std::int64_t width : {0, -256, 576}) {
    EXPECT_FALSE(quant::fits(BlockType::Q4_K, width));
    EXPECT_TRUE(fails([&] { quant::decode(BlockType::Q4_K, width, blocks, weights, pool); },
                      kInvalid, {std::to_string(width), "q4_k", "256"}));
  }
  EXPECT_TRUE(fails([&] { quant::decode(BlockType::Q4_0, 32, blocks, weights, pool); }, kInvalid,
                    {"2 rows", "for 1"}));
  EXPECT_TRUE(fails([&] { quant::decode(BlockType::Q5_0, 32, blocks, weights, pool); }, kInvalid,
                    {"22 bytes", "36 bytes"}));
}

TEST_F(Conversions, RefuseWhatCannotBeQuantised) {
  using Limits = std::numeric_limits<float>;
  Floats weights(kWidth);
  EXPECT_FALSE(quant::can_encode(BlockType::Q2_K));
  EXPECT_TRUE(fails([&] { encode(BlockType::Q2_K, weights); }, ErrorKind::Unsupported, {"q2_k"}));
  for (const float bad : {Limits::quiet_NaN(), -Limits::infinity(), 1e9F}) {
    weights[100] = bad;
    EXPECT_TRUE(
        fails([&] { encode(BlockType::Q6_K, weights); }, ErrorKind::InvalidArgument, {"finite"}));
  }
}

TEST(BlockTypes, AreFoundByNameAndNumber) {
  EXPECT_EQ(quant::type_named("IQ4_xs"), BlockType::IQ4_XS);
  EXPECT_EQ(quant::type_named("q8_1"), std::nullopt);
  EXPECT_EQ(quant::type_numbered(9), std::nullopt);
  EXPECT_EQ(quant::type_numbered(256 + 2), std::nullopt);
}

}  // namespace
}  // namespace weft::test
