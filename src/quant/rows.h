#pragma once

#include <weft/block_type.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/thread_pool.h"

// Conversions between three forms of quantised rows: blocks as a GGUF file holds them, which need
// no alignment; packed words as a device holds them; and f32 weights. Each takes any number of rows
// of `width` weights, and throws unless `from` and `to` both hold exactly that many.

namespace weft::quant {

/// Rearranges bits and changes no value. `unpack` gives the same bytes back.
void pack(BlockType type, std::int64_t width, std::span<const std::byte> from,
          std::span<std::uint32_t> to, ThreadPool& pool);
void unpack(BlockType type, std::int64_t width, std::span<const std::uint32_t> from,
            std::span<std::byte> to, ThreadPool& pool);

void decode(BlockType type, std::int64_t width, std::span<const std::byte> from,
            std::span<float> to, ThreadPool& pool);

/// True of Q4_0, Q5_0, Q8_0, Q4_K, Q5_K, Q6_K and MXFP4.
[[nodiscard]] bool can_encode(BlockType type);
/// Quantises. Throws unless `can_encode(type)`, and if a weight is not finite or too large for f16.
void encode(BlockType type, std::int64_t width, std::span<const float> from,
            std::span<std::byte> to, ThreadPool& pool);

/// Fills `to` with packed rows of random weights, whose mean is about 0 and whose standard
/// deviation is about `deviation`.
void pack_random(BlockType type, std::int64_t width, float deviation, std::uint32_t seed,
                 std::span<std::uint32_t> to, ThreadPool& pool);

}  // namespace weft::quant
