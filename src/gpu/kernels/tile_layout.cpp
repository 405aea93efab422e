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

MatrixShape tiles_for(const Capabilities& device, DType operands) {
  const MatrixShape usual = *tile_shape(device);
  const MatrixShape wide{usual.m, usual.n, usual.k, TileKind::Bf16};
  return operands == DType::BF16 && tile_shape(device, TileKind::Bf16) == wide ? wide : usual;
}

Shape probe_shape(const MatrixShape& shape, int lanes) {
  return {2, lanes, shape.m * shape.n / lanes};
}

void probe_tiles(Kernel& k, const View& found_view, const MatrixShape& shape) {
  const DType half = half_of(shape);
  (void)k.launch(1, k.device().subgroup_size);
  use_tiles(shape);
  const Operand found = k.operand("found", found_view);
  const auto indices = [](U32 first) { return F32::from(count_from(first, 4)); };

  const Shared floats("floats", {Element::F32, 4}, shape.m * shape.n / 4);
  deal(shape.m * shape.n / 4, false,
       [&](int, U32 piece) { floats.store(piece, indices(piece * 4)); });
  const SharedLines halves(tile_pool(), 0, {shape.m, shape.k / 8});
  const Stage stage = halves.stage([&](U32, U32 line, U32 vector) {
    const U32 first = line * shape.k + vector * 8;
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

std::optional<TileLayout> read_probe(const std::vector<float>& found, int lanes,
                                     const MatrixShape& shape) {
  const int area = shape.m * shape.n;
  const int held = area / lanes;
  std::vector<float> sorted(found.begin(), found.begin() + area);
  std::sort(sorted.begin(), sorted.end());
  for (int i = 0; i < area; ++i) {
    if (sorted[i] != static_cast<float>(i) || found[area + i] != found[i]) return std::nullopt;
  }

  const auto position = [&](int lane, int element) {
    const auto index = static_cast<int>(found[(lane * held) + element]);
    return TileLayout::Offset{index / shape.n, index % shape.n};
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

TileLayout assumed_layout(const MatrixShape& shape, int lanes) {
  const int held = shape.m * shape.n / lanes;
  std::vector<float> found(2 * lanes * held);
  for (int i = 0; i < std::ssize(found); ++i) {
    const int element = (i % held * lanes) + (i / held % lanes);
    found[i] = static_cast<float>(element);
  }
  return *read_probe(found, lanes, shape);
}

}  // namespace weft::gpu
