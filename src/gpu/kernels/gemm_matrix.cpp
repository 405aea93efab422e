#include <algorithm>

#include "gpu/kernels/gemm.h"
#include "gpu/kernels/stage.h"
#include "gpu/kernels/tile_scale.h"
#include "gpu/shader/tile.h"

namespace weft::gpu {
namespace {

/// The widest stretch of sums that goes through shared memory at once.
constexpr int kDrainColumns = 64;

/// A tile of an operand [k, x] in shared memory. It lies as it does in global memory, since a
/// matrix unit reads rows and columns alike.
class HalfTile {
 public:
  HalfTile(Operand operand, const ops::Packing* packing, bool packed_along_x, int offset, int width,
           const GemmTiling& tiling)
      : operand_(std::move(operand)),
        packing_(packing),
        along_k_(packing ? !packed_along_x : operand_.stride(0) == 1),
        lines_(tile_pool(), offset, along_k_ ? width : tiling.k, along_k_ ? tiling.k : width,
               tiling.buffers) {}

  [[nodiscard]] int end() const { return lines_.end(); }

  [[nodiscard]] Stage stage(U32 first, DType tiles) const {
    if (packing_) return lines_.stage(*packing_, operand_, first, !along_k_, tiles);
    return lines_.stage([=, this](U32 k, U32 line, U32 element) {
      if (along_k_) return operand_.at(1, first + line).load_halves(k + element, operand_.dtype());
      return operand_[k + line].load_halves(first + element, operand_.dtype());
    });
  }

  [[nodiscard]] Expr tile(Element kind, U32 buffer, int k, U32 x) const {
    const bool by_columns = along_k_ == (kind == Element::RightTile);
    return lines_.tile(kind, buffer, along_k_ ? x : U32(k), along_k_ ? U32(k) : x, by_columns);
  }

 private:
  Operand operand_;
  const ops::Packing* packing_;
  bool along_k_;
  HalfLines lines_;
};

}  // namespace

int matrix_gemm_bytes(const GemmTiling& tiling, const Product& product, const MatrixShape& shape) {
  const auto bytes = [&](int width, bool along_k) {
    return along_k ? HalfLines::bytes(width, tiling.k) : HalfLines::bytes(tiling.k, width);
  };
  const bool b_along_k =
      product.packing ? !product.packed_along_n : product.b.strides[product.batch_axes] == 1;
  const int staged = bytes(tiling.m, product.a.strides.back() == 1) + bytes(tiling.n, b_along_k);
  return TileScale::kSharedBytes +
         std::max(tiling.buffers * staged,
                  drain_bytes(std::min(tiling.part_n, kDrainColumns), shape, tiling.parts()));
}

void multiply_on_matrix_unit(const GemmBlock& block, const GemmTiling& tiling,
                             const Capabilities& device) {
  const MatrixShape shape = *tile_shape(device);
  const DType tiles = tile_type(device, block.a.dtype());
  use_tiles(shape, tiles);
  const HalfTile a(block.a, nullptr, false, 0, tiling.m, tiling);
  const HalfTile b(block.b, block.packing, block.packed_along_n, a.end(), tiling.n, tiling);
  const U32 subgroup = thread() / device.subgroup_size;
  const U32 own_row = subgroup / (tiling.n / tiling.part_n) * tiling.part_m;
  const U32 own_column = subgroup % (tiling.n / tiling.part_n) * tiling.part_n;
  const int down = tiling.part_m / shape.m;
  const int across = tiling.part_n / shape.n;

  std::vector<Var<Expr>> sums;
  sums.reserve(down * across);
  for (int i = 0; i < down * across; ++i) sums.emplace_back("sum", zero_tile(Element::SumTile));

  // Quantised weights lie within f16's range as they are.
  TileScale a_scale("a_scale", tiles != block.a.dtype());
  TileScale b_scale("b_scale", tiles != block.b.dtype() && !block.packing);
  const auto shrink = [&](F32 factor) {
    for (Var<Expr>& sum : sums) scale_tile(sum, factor);
  };
  const std::vector stages{a_scale.applied_to(a.stage(block.row, tiles), shrink),
                           b_scale.applied_to(b.stage(block.column, tiles), shrink)};
  staged_loop(block.k_begin, block.k_end, tiling.k, tiling.buffers, stages, [&](U32, U32 buffer) {
    for (int k = 0; k < tiling.k; k += shape.k) {
      std::vector<Expr> right(across);
      for (int j = 0; j < across; ++j) {
        right[j] = b.tile(Element::RightTile, buffer, k, own_column + j * shape.n);
      }
      for (int i = 0; i < down; ++i) {
        const Expr left = a.tile(Element::LeftTile, buffer, k, own_row + i * shape.m);
        for (int j = 0; j < across; ++j) {
          multiply_add(sums[(i * across) + j], left, right[j]);
        }
      }
    }
  });

  // The sums leave a stretch at a time, and the epilogue's loads run one stretch ahead.
  const int stretch = std::min(across, kDrainColumns / shape.n);
  const auto row_of = [&](int first) { return block.row + own_row + first / across * shape.m; };
  const auto column_of = [&](int first) {
    return block.column + own_column + first % across * shape.n;
  };
  const auto prepare = [&](int first) {
    for_each_drained(stretch * shape.n, shape, device.subgroup_size, [&](U32 row, U32 column) {
      block.prepare_write(row_of(first) + row, column_of(first) + column);
    });
  };
  const F32 unit = a_scale.unit() * b_scale.unit();
  prepare(0);
  barrier();
  for (int first = 0; first < down * across; first += stretch) {
    if (first + stretch < down * across) prepare(first + stretch);
    drain_tiles({sums.begin() + first, sums.begin() + first + stretch}, shape, device.subgroup_size,
                [&](U32 row, U32 column, F32 four) {
                  block.write(row_of(first) + row, column_of(first) + column, four * unit);
                });
  }
}

}  // namespace weft::gpu
