#pragma once

#include <cstdint>

// What a file may claim, far above what real models need. Within these, reading a header takes time
// and memory in proportion to its size.

namespace weft::limits {

/// Of a JSON file, a GGUF header, or the headers of all shards together. It is safetensors' own.
inline constexpr std::uint64_t kHeaderBytes = 100'000'000;
inline constexpr std::uint64_t kJsonValues = 4'000'000;
inline constexpr std::uint64_t kJsonDepth = 128;

/// Of a model, in all of its files.
inline constexpr std::uint64_t kTensors = 400'000;
inline constexpr std::uint64_t kShards = 4096;
/// Of a tensor's name, or a key in GGUF.
inline constexpr std::uint64_t kNameBytes = 512;
/// NumPy's own.
inline constexpr std::uint64_t kAxes = 64;

inline constexpr std::uint64_t kGgufKeys = 1 << 16;
inline constexpr std::uint64_t kGgufArrayItems = 1 << 24;
inline constexpr std::uint64_t kGgufArrayDepth = 8;

}  // namespace weft::limits
