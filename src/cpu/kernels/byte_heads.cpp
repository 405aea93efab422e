#include "cpu/kernels/byte_heads.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/compiler.h"
#include "ops/attention.h"

namespace weft::cpu {
namespace {

constexpr std::int64_t kGroup = ops::ByteHead::kGroup;
constexpr float kTopLevel = 127;

/// Magnitudes are ordered as their bits are, with a NaN above all. The least keeps a scale normal.
float peak_of(const float* values, std::int64_t count) {
  auto bits = std::bit_cast<std::uint32_t>(0x1p-110F);
  for (std::int64_t i = 0; i < count; ++i) {
    bits = std::max(bits, std::bit_cast<std::uint32_t>(std::abs(values[i])));
  }
  return std::bit_cast<float>(bits);
}

}  // namespace

void round_to_byte_heads(const Matrix& floats, const Matrix& words) {
  const ops::ByteHead head{floats.columns};
  for (std::int64_t row = 0; row < floats.rows; ++row) {
    for (std::int64_t group = 0; group < head.groups(); ++group) {
      const auto* values = floats.at<float>(row, group * kGroup);
      const std::int64_t count = std::min(kGroup, head.size - (group * kGroup));
      const float peak = peak_of(values, count);
      *words.at<float>(row, head.first_scale() + group) = peak * (1 / kTopLevel);
      auto* levels = words.at<std::int8_t>(row, group * kGroup / 4);
      for (std::int64_t i = 0; i < count; ++i) {
        levels[i] = static_cast<std::int8_t>(std::lrint(values[i] * (kTopLevel / peak)));
      }
    }
  }
}

void widen_byte_heads(const Matrix& words, const Matrix& floats) {
  // Loops of a fixed length become vector instructions.
  constexpr std::int64_t kRun = 8;
  const ops::ByteHead head{floats.columns};
  for (std::int64_t row = 0; row < words.rows; ++row) {
    const auto* WEFT_RESTRICT levels = words.at<std::int8_t>(row);
    const auto* scales = words.at<float>(row, head.first_scale());
    auto* WEFT_RESTRICT values = floats.at<float>(row);
    for (std::int64_t first = 0; first < head.size; first += kRun) {
      const float scale = scales[first / kGroup];
      for (std::int64_t i = first; i < first + kRun; ++i) {
        values[i] = scale * static_cast<float>(levels[i]);
      }
    }
  }
}

}  // namespace weft::cpu
