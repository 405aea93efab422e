#include "gpu/capabilities.h"

namespace weft::gpu {

std::optional<MatrixShape> tile_shape(const Capabilities& device, TileKind kind) {
  std::optional<MatrixShape> best;
  if (device.subgroup_size == 0 || device.subgroups_may_be_wider) return best;
  // The other kinds are scaled element by element.
  if (kind != TileKind::F16 && !device.has_open_tiles()) return best;

  const auto is_side = [](int extent) { return extent == 8 || extent == 16; };
  const auto volume = [](const MatrixShape& shape) { return shape.m * shape.n * shape.k; };
  for (const MatrixShape& shape : device.matrix_shapes) {
    const bool is_usable = shape.kind == kind && is_side(shape.m) && is_side(shape.n) &&
                           (is_side(shape.k) || (kind == TileKind::Bytes && shape.k == 32));
    if (is_usable && (!best || volume(shape) > volume(*best))) best = shape;
  }
  return best;
}

}  // namespace weft::gpu
