#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

#include "base/fail.h"

// What a config may claim. These are far beyond any real model, and keep every product of sizes
// within 64 bits.

namespace weft::limits {

inline constexpr std::int64_t kLayers = 1 << 10;
inline constexpr std::int64_t kHeads = 1 << 12;
inline constexpr std::int64_t kHeadSize = 1 << 12;
inline constexpr std::int64_t kWidth = 1 << 20;
inline constexpr std::int64_t kMlpWidth = 1 << 22;
inline constexpr std::int64_t kExperts = 1 << 12;
inline constexpr std::int64_t kExpertWidth = 1 << 16;
inline constexpr std::int64_t kTaps = 1 << 6;  ///< Of a short convolution.
inline constexpr std::int64_t kContext = 1 << 24;
inline constexpr std::int64_t kVocabulary = 1 << 24;
inline constexpr std::int64_t kEndIds = 1 << 10;
/// Of what multiplies activations or positions: RoPE's frequencies and magnitude, and LoRA's alpha.
inline constexpr double kFactor = 1e6;
/// Of any number among a family's own settings.
inline constexpr double kSetting = 1e12;

}  // namespace weft::limits

namespace weft::models {

inline void require_size(std::string_view name, std::int64_t size, std::int64_t limit) {
  require(size >= 1 && size <= limit, "A model's ", name, " must be from 1 to ", limit, ", not ",
          size, '.');
}

inline void require_above(std::string_view name, double value, double bound) {
  require(std::isfinite(value) && value > bound, "A model's ", name, " must be above ", bound,
          ", not ", value, '.');
}

inline void require_within(std::string_view name, double value, double low, double high) {
  require(value >= low && value <= high, "A model's ", name, " must be from ", low, " to ", high,
          ", not ", value, '.');
}

}  // namespace weft::models
