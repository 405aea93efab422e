#pragma once

#include <cstdint>

// What a config may claim. These are far beyond any real model, and keep every product of sizes
// within 64 bits.

namespace weft::limits {

inline constexpr std::int64_t kLayers = 1 << 10;
inline constexpr std::int64_t kHeads = 1 << 12;
inline constexpr std::int64_t kHeadSize = 1 << 12;
inline constexpr std::int64_t kWidth = 1 << 20;
inline constexpr std::int64_t kMlpWidth = 1 << 22;
inline constexpr std::int64_t kContext = 1 << 24;
inline constexpr std::int64_t kVocabulary = 1 << 24;
inline constexpr std::int64_t kEndIds = 1 << 10;
/// Of what multiplies activations or positions: RoPE's frequencies and magnitude, and LoRA's alpha.
inline constexpr double kFactor = 1e6;

}  // namespace weft::limits
