#include "gpu/kernels/tile_layout.h"

#include <algorithm>

#include "gpu/kernels/stage.h"
#include "gpu/shader/tile.h"

namespace weft::gpu {
namespace {

std::vector<int> distinct(const std::vector<TileLayout::Offset>& offsets,
                          int TileLayout::Offset::* coordinate) {
  std::vector<int> values;
  for (const TileLayout::Offset& offset : offsets) {
    if (std::find(values.begin(), values.end(), offset.*coordinate) == values.end()) {
      values.push_back(offset.*coordinate);
    }
  }
  return values;
}

}  // namespace

std::optional<MatrixShape> tile_shape(const Capabilities& device) {
  std::optional<MatrixShape> best;
  if (device.subgroup_size == 0) return best;
  for (const MatrixShape& shape : device.matrix_shapes) {
    const bool square = shape.m == shape.n && shape.n == shape.k;
    if (square && (shape.m == 8 || shape.m == 16) && (!best || shape.m > best->m)) best = shape;
  }
  return best;
}

DType tile_type(const Capabilities& device, DType operands) {
  const bool takes_bf16 = std::ranges::count(device.bf16_matrix_shapes, *tile_shape(device)) > 0;
  return takes_bf16 ? operands : DType::F16;
}

Shape probe_shape(const Capabilities& device) {
  const int size = tile_shape(device)->m;
  return {2, device.subgroup_size, size * size / device.subgroup_size};
}

void probe_tiles(Kernel& k, const View& found_view, DType half) {
  const MatrixShape shape = *tile_shape(k.device());
  (void)k.launch(1, k.device().subgroup_size);
  use_tiles(shape, half);
  const Operand found = k.operand("found", found_view);
  const auto indices = [](U32 first) { return F32::from(count_from(first, 4)); };

  const Shared floats("floats", {Element::F32, 4}, shape.m * shape.n / 4);
  deal(shape.m * shape.n / 4, false,
       [&](int, U32 piece) { floats.store(piece, indices(piece * 4)); });
  const HalfLines halves(tile_pool(), 0, shape.m, shape.k);
  const Stage stage = halves.stage([&](U32, U32 line, U32 element) {
    const U32 first = line * shape.k + element;
    return U32::of({pack_halves(indices(first), half), pack_halves(indices(first + 4), half)});
  });
  stage.commit(stage.fetch(0), 0);
  barrier();

  const std::array tiles{load_tile(Element::SumTile, floats, 0, shape.n / 4, false),
                         halves.tile(Element::LeftTile, 0, 0, 0, false)};
  for (int which = 0; which < 2; ++which) {
    for (int i = 0; i < found.size(2); ++i) {
      found[which][thread()].store(i, tile_element(tiles[which], i));
    }
  }
}

std::optional<TileLayout> read_probe(const std::vector<float>& found, int lanes, int tile_size) {
  const int area = tile_size * tile_size;
  const int held = area / lanes;
  std::vector<float> sorted(found.begin(), found.begin() + area);
  std::sort(sorted.begin(), sorted.end());
  for (int i = 0; i < area; ++i) {
    if (sorted[i] != static_cast<float>(i) || found[area + i] != found[i]) return std::nullopt;
  }

  const auto position = [&](int lane, int element) {
    const auto index = static_cast<int>(found[(lane * held) + element]);
    return TileLayout::Offset{index / tile_size, index % tile_size};
  };
  TileLayout layout;
  for (int i = 0; i < held; ++i) layout.elements.push_back(position(0, i));
  for (int bit = 1; bit < lanes; bit *= 2) {
    layout.lane_bits.push_back(position(bit, 0));
    if (layout.lane_bits.back().row != 0 && layout.lane_bits.back().column != 0)
      return std::nullopt;
  }
  layout.rows = distinct(layout.elements, &TileLayout::Offset::row);
  layout.columns = distinct(layout.elements, &TileLayout::Offset::column);
  if (layout.rows.size() * layout.columns.size() != layout.elements.size()) return std::nullopt;

  for (int lane = 0; lane < lanes; ++lane) {
    for (int i = 0; i < held; ++i) {
      TileLayout::Offset expected = layout.elements[i];
      for (std::size_t bit = 0; bit < layout.lane_bits.size(); ++bit) {
        if ((lane >> bit & 1) == 0) continue;
        expected.row += layout.lane_bits[bit].row;
        expected.column += layout.lane_bits[bit].column;
      }
      const TileLayout::Offset actual = position(lane, i);
      if (actual.row != expected.row || actual.column != expected.column) return std::nullopt;
    }
  }
  return layout;
}

}  // namespace weft::gpu
