#pragma once

#include <weft/block_type.h>

#include <span>

#include "quant/block.h"

namespace weft::quant {

/// Quantises one block's weights, which f16 must be able to hold.
using Encoder = void (*)(const Format& format, std::span<const float> weights, Block& block);

/// Null if Weft only reads this type.
[[nodiscard]] Encoder encoder_of(BlockType type);

}  // namespace weft::quant
