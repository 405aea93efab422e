#include "quant/types.h"

#include <tuple>

#include "base/ascii.h"
#include "base/fail.h"
#include "quant/layouts.h"

namespace weft {
namespace quant {
namespace {

constexpr auto kTypes =
    std::apply([](const auto&... layout) { return std::array{layout.info...}; }, layouts::kAll);

void require_fit(BlockType type, std::int64_t width) {
  require(fits(type, width), "A row of ", width, " weights cannot be held as ", type,
          ", whose blocks have ", info_of(type).block_size, "; choose another type.");
}

}  // namespace

std::span<const TypeInfo> all_types() { return kTypes; }

const TypeInfo& info_of(BlockType type) {
  for (const TypeInfo& info : kTypes) {
    if (info.type == type) return info;
  }
  fail(ErrorKind::InvalidArgument, "No block type has the number ", static_cast<int>(type),
       "; use a value that BlockType names.");
}

std::optional<BlockType> type_numbered(std::uint32_t number) {
  for (const TypeInfo& info : kTypes) {
    if (static_cast<std::uint32_t>(info.type) == number) return info.type;
  }
  return std::nullopt;
}

std::optional<BlockType> type_named(std::string_view name) {
  const std::string lower = ascii::lower(name);
  for (const TypeInfo& info : kTypes) {
    if (info.name == lower) return info.type;
  }
  return std::nullopt;
}

bool fits(BlockType type, std::int64_t width) {
  return width > 0 && width % info_of(type).block_size == 0;
}

std::int64_t row_bytes(BlockType type, std::int64_t width) {
  require_fit(type, width);
  const TypeInfo& info = info_of(type);
  return width / info.block_size * info.block_bytes;
}

std::int64_t row_words(BlockType type, std::int64_t width) {
  require_fit(type, width);
  return planes_of(info_of(type).format, width).end;
}

}  // namespace quant

std::string_view to_string(BlockType type) { return quant::info_of(type).name; }

}  // namespace weft
