#include <algorithm>

#include "gpu/kernels/gemm.h"
#include "gpu/kernels/stage.h"
#include "gpu/kernels/tile_scale.h"
#include "gpu/shader/tile.h"

namespace weft::gpu {
namespace {

/// The widest stretch of sums that goes through shared memory at once.
constexpr int kDrainColumns = 64;

bool lies_along_k(const Factor& factor) {
  const Operand* operand = std::get_if<Operand>(&factor);
  return operand ? operand->stride(0) == 1 : std::get<PatchOperand>(factor).along_k();
}

/// A tile of an operand [k, x] in shared memory. It lies as it does in global memory, since a
/// matrix unit reads rows and columns alike.
class HalfTile {
 public:
  HalfTile(Factor factor, const ops::Packing* packing, bool packed_along_x, int offset, int width,
           const GemmTiling& tiling)
      : factor_(std::move(factor)),
        packing_(packing),
        along_k_(packing ? !packed_along_x : lies_along_k(factor_)),
        lines_(tile_pool(), offset, size(width, along_k_, tiling)) {}

  [[nodiscard]] static SharedLines::Size size(int width, bool along_k, const GemmTiling& tiling) {
    return {along_k ? width : tiling.k, (along_k ? tiling.k : width) / 8, tiling.buffers};
  }

  [[nodiscard]] int end() const { return lines_.end(); }

  [[nodiscard]] Stage stage(U32 first, DType tiles) const {
    const Operand* operand = std::get_if<Operand>(&factor_);
    if (packing_) return lines_.stage(*packing_, *operand, first, !along_k_, tiles);
    return lines_.stage([=, this](U32 position, U32 line, U32 vector) {
      const U32 k = position + (along_k_ ? vector * 8 : line);
      const U32 x = first + (along_k_ ? line : vector * 8);
      if (!operand) return std::get<PatchOperand>(factor_).load_halves(k, x);
      if (along_k_) return operand->at(1, x).load_halves(k, operand->dtype());
      return operand->at(0, k).load_halves(x, operand->dtype());
    });
  }

  [[nodiscard]] Expr tile(Element kind, U32 buffer, int k, U32 x) const {
    const bool by_columns = along_k_ == (kind == Element::RightTile);
    return lines_.tile(kind, buffer, along_k_ ? x : U32(k), (along_k_ ? U32(k) : x) / 2,
                       by_columns);
  }

 private:
  Factor factor_;
  const ops::Packing* packing_;
  bool along_k_;
  SharedLines lines_;
};

}  // namespace

int matrix_gemm_bytes(const GemmTiling& tiling, const Product& product, const MatrixShape& shape) {
  const bool b_along_k =
      product.packing ? !product.packed_along_n : product.b.strides[product.batch_axes] == 1;
  const int staged = HalfTile::size(tiling.m, product.a.strides.back() == 1, tiling).bytes() +
                     HalfTile::size(tiling.n, b_along_k, tiling).bytes();
  return TileScale::kSharedBytes + std::max(staged, tile_writing_bytes(tiling, shape));
}

void multiply_on_matrix_unit(const GemmBlock& block, const GemmTiling& tiling,
                             const Capabilities& device) {
  const MatrixShape shape = tiles_for(device, block.product.a.dtype);
  const DType tiles = half_of(shape);
  const ops::Packing* packing = block.product.packing;
  use_tiles(shape);
  const HalfTile a(block.a, nullptr, false, 0, tiling.m, tiling);
  const HalfTile b(block.b, packing, block.product.packed_along_n, a.end(), tiling.n, tiling);
  const U32 own_row = tiling.own_row();
  const U32 own_column = tiling.own_column();
  const int down = tiling.part_m / shape.m;
  const int across = tiling.part_n / shape.n;

  std::vector<Var<Expr>> sums;
  sums.reserve(down * across);
  for (int i = 0; i < down * across; ++i) sums.emplace_back("sum", zero_tile(Element::SumTile));

  // Quantised weights lie within f16's range as they are.
  TileScale a_scale("a_scale", tiles != block.product.a.dtype);
  TileScale b_scale("b_scale", tiles != block.product.b.dtype && !packing);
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
  write_tiles(block, tiling, shape, sums, a_scale.unit() * b_scale.unit());
}

int tile_writing_bytes(const GemmTiling& tiling, const MatrixShape& shape) {
  return drain_bytes(std::min(tiling.part_n, kDrainColumns), shape, tiling.parts());
}

// The sums leave a stretch at a time, and the epilogue's loads run one stretch ahead.
void write_tiles(const GemmBlock& block, const GemmTiling& tiling, const MatrixShape& shape,
                 const std::vector<Var<Expr>>& sums, F32 unit) {
  const int subgroup_size = thread_count() / tiling.parts();
  const int down = tiling.part_m / shape.m;
  const int across = tiling.part_n / shape.n;
  const int stretch = std::min(across, kDrainColumns / shape.n);
  const auto row_of = [&](U32 first) {
    return block.row + tiling.own_row() + first / across * shape.m;
  };
  const auto column_of = [&](U32 first) {
    return block.column + tiling.own_column() + first % across * shape.n;
  };
  const auto prepare = [&](U32 first) {
    for_each_drained(stretch * shape.n, shape, subgroup_size, [&](U32 row, U32 column) {
      block.prepare_write(row_of(first) + row, column_of(first) + column);
    });
  };
  std::vector<std::vector<Expr>> stretches;
  for (auto first = sums.begin(); first != sums.end(); first += stretch) {
    stretches.emplace_back(first, first + stretch);
  }
  const auto drain = [&](U32 first) {
    drain_tiles(stretches, first / stretch, shape, subgroup_size,
                [&](U32 row, U32 column, F32 four) {
                  block.write(row_of(first) + row, column_of(first) + column, four * unit);
                });
  };
  // A loop forgoes loading ahead, but a long epilogue then fits the instruction cache.
  const bool is_rolled = block.product.has_long_epilogue && down * across >= 16;
  if (!is_rolled) prepare(0);
  barrier();
  if (is_rolled) {
    return loop(0, down * across, stretch, [&](U32 first) {
      prepare(first);
      drain(first);
    });
  }
  for (int first = 0; first < down * across; first += stretch) {
    if (first + stretch < down * across) prepare(first + stretch);
    drain(first);
  }
}

}  // namespace weft::gpu
