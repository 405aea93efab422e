#pragma once

#include <weft/block_type.h>

#include <cstdint>

#include "quant/block.h"

namespace weft::quant {

/// Moves blocks of one type to and from their bytes in a file, and their place in a packed row.
/// The bytes that a function writes must be zero before. A type with a codebook is only read.
struct Codec {
  void (*read_stored)(const std::uint8_t* bytes, Block& block);
  void (*write_stored)(const Block& block, std::uint8_t* bytes) = nullptr;
  void (*read_packed)(const std::uint8_t* row, const Planes& planes, std::int64_t index,
                      Block& block) = nullptr;
  void (*write_packed)(const Block& block, const Planes& planes, std::int64_t index,
                       std::uint8_t* row) = nullptr;
};

[[nodiscard]] const Codec& codec_of(BlockType type);

}  // namespace weft::quant
