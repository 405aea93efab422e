#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace weft {

template <std::integral T>
[[nodiscard]] constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <std::integral T>
[[nodiscard]] constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

// All random numbers come from `hash(key, counter)`: the counter is spread by the golden ratio,
// joined with the key, and put through the "lowbias32" permutation that Chris Wellons found.
inline constexpr std::uint32_t kHashSpread = 0x9E3779B9U;
inline constexpr std::uint32_t kHashFirstFactor = 0x7FEB352DU;
inline constexpr std::uint32_t kHashSecondFactor = 0x846CA68BU;

/// `Word` is a 32-bit unsigned integer: a plain one, a SIMD vector or a shader's.
template <class Word>
[[nodiscard]] constexpr Word hash(const Word& key, const Word& counter) {
  const Word joined = key ^ ((counter + 1U) * kHashSpread);
  const Word first = (joined ^ (joined >> 16U)) * kHashFirstFactor;
  const Word second = (first ^ (first >> 15U)) * kHashSecondFactor;
  return second ^ (second >> 16U);
}

/// The value of `random_key`.
[[nodiscard]] constexpr std::uint32_t key_of_seed(std::uint64_t seed) {
  return hash(hash(0U, static_cast<std::uint32_t>(seed >> 32U)), static_cast<std::uint32_t>(seed));
}

/// Dropout keeps an element if its hash is at least this.
[[nodiscard]] constexpr std::uint32_t dropout_threshold(float rate) {
  return static_cast<std::uint32_t>(static_cast<double>(rate) * 4294967296.0);
}

/// A hash h becomes the uniform number ((h >> kUniformShift) + 0.5) · kUniformStep, which f32 holds
/// exactly and which is neither 0 nor 1.
inline constexpr std::uint32_t kUniformShift = 9;
inline constexpr float kUniformStep = 1.0F / (1U << 23U);

}  // namespace weft
