#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "gpu/capabilities.h"

namespace weft::gpu {

/// The hardware that a kernel multiplies with. Which is fastest differs between GPUs.
enum class Method : std::uint8_t {
  Floats,  ///< Multiply-adds of f32, which every GPU has.
  Tiles,   ///< A matrix unit, on halves with f32 sums.
  // These need `ops::Leeway`.
  Bytes,
  ByteTiles,
  ShortSums,  ///< Multiply-adds of f16.
  ShortTiles,
};

inline constexpr std::array kMethods{Method::Floats,    Method::Tiles,     Method::Bytes,
                                     Method::ByteTiles, Method::ShortSums, Method::ShortTiles};

[[nodiscard]] constexpr std::string_view name_of(Method method) {
  constexpr std::array<std::string_view, kMethods.size()> kNames{
      "floats", "matrix", "int8", "matrix-int8", "f16-sums", "matrix-f16-sums"};
  return kNames[static_cast<int>(method)];
}

[[nodiscard]] constexpr bool needs_leeway(Method method) { return method >= Method::Bytes; }
[[nodiscard]] constexpr bool uses_bytes(Method method) {
  return method == Method::Bytes || method == Method::ByteTiles;
}
[[nodiscard]] constexpr bool uses_matrix_unit(Method method) {
  return method == Method::Tiles || method == Method::ByteTiles || method == Method::ShortTiles;
}

/// The tiles of a method that uses a matrix unit, if the device has them.
[[nodiscard]] inline std::optional<MatrixShape> tile_shape(const Capabilities& device,
                                                           Method method) {
  if (method == Method::Tiles) return tile_shape(device);
  if (method == Method::ByteTiles) return tile_shape(device, TileKind::Bytes);
  return method == Method::ShortTiles ? tile_shape(device, TileKind::ShortF16) : std::nullopt;
}

[[nodiscard]] inline bool offers(const Capabilities& device, Method method) {
  if (uses_bytes(method) && !device.byte_dots) return false;
  if (uses_matrix_unit(method)) return tile_shape(device, method).has_value();
  return method != Method::ShortSums || device.f16;
}

}  // namespace weft::gpu
