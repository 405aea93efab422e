#pragma once

#include <weft/block_type.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "quant/format.h"

namespace weft::quant {

struct TypeInfo {
  BlockType type;
  std::string_view name;
  int block_size;   ///< In weights.
  int block_bytes;  ///< In a GGUF file.
  Format format;
};

[[nodiscard]] std::span<const TypeInfo> all_types();
[[nodiscard]] const TypeInfo& info_of(BlockType type);
/// The block type with this number in GGUF, if Weft has it.
[[nodiscard]] std::optional<BlockType> type_numbered(std::uint32_t number);
/// The block type with this name, in either case, if Weft has it.
[[nodiscard]] std::optional<BlockType> type_named(std::string_view name);

/// Whether a row of `width` weights is one or more whole blocks.
[[nodiscard]] bool fits(BlockType type, std::int64_t width);
/// The size of a row in a GGUF file, and on a device. Both throw unless the width `fits`.
[[nodiscard]] std::int64_t row_bytes(BlockType type, std::int64_t width);
[[nodiscard]] std::int64_t row_words(BlockType type, std::int64_t width);

}  // namespace weft::quant
