#pragma once

#include <bit>
#include <cstdint>
#include <span>

// The two 16-bit floats, held as their bits. Narrowing rounds to the nearest value, a tie to the
// even one; what is too large becomes infinite, and a NaN stays one.

namespace weft {

[[nodiscard]] float f16_to_f32(std::uint16_t bits);
[[nodiscard]] std::uint16_t f32_to_f16(float value);

[[nodiscard]] constexpr float bf16_to_f32(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16U);
}
[[nodiscard]] std::uint16_t f32_to_bf16(float value);

/// The same for whole arrays. `from` and `to` have one length and do not overlap.
void f16_to_f32(std::span<const std::uint16_t> from, std::span<float> to);
void f32_to_f16(std::span<const float> from, std::span<std::uint16_t> to);
void bf16_to_f32(std::span<const std::uint16_t> from, std::span<float> to);
void f32_to_bf16(std::span<const float> from, std::span<std::uint16_t> to);

}  // namespace weft
