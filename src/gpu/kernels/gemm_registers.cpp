#include <algorithm>

#include "gpu/kernels/gemm.h"
#include "gpu/kernels/packed.h"
#include "gpu/kernels/stage.h"

namespace weft::gpu {
namespace {

/// A tile of an operand [k, x] in shared memory, in vectors along x whichever way it lies in global
/// memory. A spare vector per line spreads the writes of a transposed operand over the banks.
class VectorTile {
 public:
  VectorTile(std::string_view name, int width, const GemmTiling& tiling)
      : memory_(name, {Element::F32, 4}, count(width, tiling)),
        vectors_(width / 4),
        depth_(tiling.k) {}

  [[nodiscard]] static int count(int width, const GemmTiling& tiling) {
    return tiling.buffers * tiling.k * ((width / 4) + 1);
  }

  /// A thread moves patches four wide. Where k is contiguous they are also up to four deep, and
  /// turn in its registers.
  [[nodiscard]] Stage stage(const Factor& factor, U32 first) const {
    const Operand* operand = std::get_if<Operand>(&factor);
    const PatchOperand* patches = std::get_if<PatchOperand>(&factor);
    const bool along_k =
        patches ? patches->along_k() : operand->stride(0) == 1 && operand->stride(1) != 1;
    const int deep = along_k ? std::clamp(depth_ * vectors_ / thread_count(), 1, 4) : 1;
    const int layers = depth_ / deep;
    const auto corner = [=, *this](U32 piece) -> std::array<U32, 2> {
      if (along_k) return {piece % layers * deep, piece / layers};
      return {piece / vectors_, piece % vectors_};
    };
    const auto fetch = [=, *this](U32 position) {
      std::vector<Expr> part;
      deal(layers * vectors_, true, [&](int, U32 piece) {
        const auto [k, vector] = corner(piece);
        const U32 x = first + vector * 4;
        for (const auto& four : patches ? patches->load_patch(position + k, deep, x)
                                        : operand->load_patch(position + k, deep, x, 4)) {
          part.push_back(F32::of(four));
        }
      });
      return part;
    };
    const auto commit = [=, *this](const std::vector<Expr>& part, U32 buffer) {
      deal(layers * vectors_, false, [&](int round, U32 piece) {
        const auto [k, vector] = corner(piece);
        for (int i = 0; i < deep; ++i) {
          memory_.store(place(buffer, k + i, vector), part[(round * deep) + i]);
        }
      });
    };
    return {fetch, commit};
  }

  /// The same for a tile one unit deep of quantised rows, of which a thread decodes four.
  [[nodiscard]] Stage stage(const ops::Packing& packing, const Operand& rows, U32 first) const {
    const auto fetch = [=, *this](U32 position) {
      std::vector<Expr> part;
      for (int i = 0; i < 4; ++i) {
        const Operand row = rows[first + thread() % vectors_ * 4 + i];
        const std::vector<Expr> words = PackedUnit::fetch(packing, row, position / quant::kUnit);
        part.insert(part.end(), words.begin(), words.end());
      }
      return part;
    };
    const auto commit = [=, *this](const std::vector<Expr>& part, U32 buffer) {
      when(thread() < vectors_, [&] {
        std::vector<PackedUnit> units;
        units.reserve(4);
        for (int i = 0; i < 4; ++i) units.emplace_back(packing.format, part, i);
        for (int k = 0; k < quant::kUnit; ++k) {
          std::vector<F32> four(4);
          for (int i = 0; i < 4; ++i) four[i] = units[i].weights(k / 4)[k % 4];
          memory_.store(place(buffer, k, thread()), F32::of(four));
        }
      });
    };
    return {fetch, commit};
  }

  /// The same where the quantised rows run along x. A thread decodes whole units.
  [[nodiscard]] Stage stage_down_rows(const ops::Packing& packing, const Operand& rows,
                                      U32 first) const {
    constexpr int kQuads = quant::kUnit / 4;
    const int units = vectors_ / kQuads;
    const auto fetch = [=, *this](U32 position) {
      return fetch_units(packing, rows, position, first, depth_, units);
    };
    const auto commit = [=, *this](const std::vector<Expr>& part, U32 buffer) {
      deal(depth_ * units, false, [&](int round, U32 piece) {
        const PackedUnit unit(packing.format, part, round);
        for (int quad = 0; quad < kQuads; ++quad) {
          memory_.store(place(buffer, piece / units, piece % units * kQuads + quad),
                        unit.weights(quad));
        }
      });
    };
    return {fetch, commit};
  }

  [[nodiscard]] F32 load(U32 buffer, U32 k, U32 vector) const {
    return F32(memory_.load(place(buffer, k, vector)));
  }

 private:
  [[nodiscard]] U32 place(U32 buffer, U32 k, U32 vector) const {
    return (buffer * depth_ + k) * (vectors_ + 1) + vector;
  }

  Shared memory_;
  int vectors_;
  int depth_;
};

Stage right_stage(const VectorTile& tile, const GemmBlock& block) {
  const ops::Packing* packing = block.product.packing;
  if (!packing) return tile.stage(block.b, block.column);
  const auto& rows = std::get<Operand>(block.b);
  return block.product.packed_along_n ? tile.stage_down_rows(*packing, rows, block.column)
                                      : tile.stage(*packing, rows, block.column);
}

}  // namespace

int register_gemm_bytes(const GemmTiling& tiling) {
  return 16 * (VectorTile::count(tiling.m, tiling) + VectorTile::count(tiling.n, tiling));
}

// A thread's part is made of 4 × 4 squares, spread over the block so that neighbouring threads read
// neighbouring vectors.
void multiply_in_registers(const GemmBlock& block, const GemmTiling& tiling) {
  const VectorTile a("a_tile", tiling.m, tiling);
  const VectorTile b("b_tile", tiling.n, tiling);
  const int across = tiling.n / tiling.part_n;
  const int down = tiling.m / tiling.part_m;
  const int vectors = tiling.part_n / 4;
  const auto row_vector = [&](int row) { return thread() / across + row / 4 * down; };
  const auto column_vector = [&](int vector) { return thread() % across + vector * across; };

  std::vector<Var<F32>> sums;
  sums.reserve(tiling.part_m * vectors);
  for (int i = 0; i < tiling.part_m * vectors; ++i) sums.emplace_back("sum", F32::zeros(4));

  const auto multiply = [&](U32 buffer, U32 k) {
    std::vector<F32> right(vectors);
    for (int j = 0; j < vectors; ++j) right[j] = b.load(buffer, k, column_vector(j));
    F32 left;
    for (int i = 0; i < tiling.part_m; ++i) {
      if (i % 4 == 0) left = a.load(buffer, k, row_vector(i));
      for (int j = 0; j < vectors; ++j) sums[(i * vectors) + j] += left[i % 4] * right[j];
    }
  };
  // The smallest parts serve problems that take longer to compile than to run.
  const int unrolled = tiling.part_m * tiling.part_n > 16 ? std::min(tiling.k, 16) : 1;
  staged_loop(block.k_begin, block.k_end, tiling.k, tiling.buffers,
              {a.stage(block.a, block.row), right_stage(b, block)}, [&](U32, U32 buffer) {
                loop(0, tiling.k, unrolled, [&](U32 first) {
                  for (int k = 0; k < unrolled; ++k) multiply(buffer, first + k);
                });
              });

  for (int i = 0; i < tiling.part_m; ++i) {
    for (int j = 0; j < vectors; ++j) {
      block.write(block.row + row_vector(i) * 4 + i % 4, block.column + column_vector(j) * 4,
                  sums[(i * vectors) + j]);
    }
  }
}

}  // namespace weft::gpu
