#include "models/rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "base/half.h"

namespace weft::models {
namespace {

/// A multiple of `step` whose expectation is `value`.
float rounded(float value, float step, std::uint32_t draw) {
  const float steps = value / step;
  const float below = std::floor(steps);
  const float uniform = (static_cast<float>(draw >> kUniformShift) + 0.5F) * kUniformStep;
  return (uniform < steps - below ? below + 1 : below) * step;
}

/// The distance between the two values of a half that lie around `value`.
float step_at(float value, DType half) {
  constexpr std::uint32_t kExponentBits = 0x7F800000;
  const auto power_of_two =
      std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & kExponentBits);
  return half == DType::F16 ? std::max(power_of_two, 0x1p-14F) * 0x1p-10F
                            : std::max(power_of_two, 0x1p-119F) * 0x1p-7F;
}

/// A block's largest weight decides its step, so that one stays as it is.
void round_q8_0(std::span<float> block, std::uint32_t key) {
  constexpr float kLargestLevel = 127;
  const float peak = std::abs(std::ranges::max(block, {}, [](float x) { return std::abs(x); }));
  const float step = f16_to_f32(f32_to_f16(peak / kLargestLevel));
  if (step == 0 || !std::isfinite(step)) return;
  std::uint32_t counter = 0;
  for (float& value : block) {
    if (std::abs(value) == peak) continue;
    value = std::clamp(rounded(value, step, hash(key, counter++)), -peak, peak);
  }
}

}  // namespace

bool can_round_stochastically(const Encoding& encoding) {
  const auto* dtype = std::get_if<DType>(&encoding);
  return dtype ? is_half(*dtype) : encoding == Encoding(BlockType::Q8_0);
}

void round_stochastically(std::span<float> values, const Encoding& encoding, std::uint32_t key) {
  std::uint32_t counter = 0;
  if (const auto* half = std::get_if<DType>(&encoding)) {
    for (float& value : values) value = rounded(value, step_at(value, *half), hash(key, counter++));
    return;
  }
  constexpr std::size_t kBlock = 32;
  for (std::size_t first = 0; first < values.size(); first += kBlock) {
    round_q8_0(values.subspan(first, kBlock), hash(key, counter++));
  }
}

}  // namespace weft::models
