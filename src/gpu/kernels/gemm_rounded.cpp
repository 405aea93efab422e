#include <algorithm>
#include <iterator>

#include "gpu/kernels/gemm.h"
#include "gpu/kernels/packed.h"
#include "gpu/kernels/stage.h"
#include "gpu/shader/tile.h"

// A product of rounded operands. Along k, each row of a and each column of b is groups of levels,
// bytes or f16, with a scale for each group. A group's products are summed in the levels' own
// arithmetic, which is the fast part, and that partial sum joins an f32 total:
//
//   total += a's scale · b's scale · partial sum + the sum of a's group · b's offset

namespace weft::gpu {
namespace {

/// The terms of a short sum.
constexpr int kShortGroup = 64;

/// The lines of one operand's tile, with the factors of their groups.
class LevelTile {
 public:
  struct Size {
    Size(int lines, int factors, const Rounding& rounding, const GemmTiling& tiling)
        : levels{lines, tiling.k / rounding.levels_per_word() / 4, tiling.buffers,
                 uses_matrix_unit(tiling.method) ? 1 : 4},
          groups(tiling.k / rounding.group),
          factors(factors) {}

    [[nodiscard]] int factor_count() const {
      return levels.buffers * groups * factors * levels.lines;
    }

    SharedLines::Size levels;
    int groups;
    int factors;  ///< Of a group: none, its scale, or also its sum or its offset.
  };

  LevelTile(std::string_view name, Shared pool, int offset, const Size& size)
      : size_(size), levels_(pool, offset, size.levels) {
    if (size.factors > 0) factors_.emplace(name, Type{Element::F32, 1}, size.factor_count());
  }

  [[nodiscard]] const SharedLines& levels() const { return levels_; }

  [[nodiscard]] std::vector<Stage> stages(const RoundedRows& rows, U32 first, int depth) const {
    const int groups = size_.groups;
    const int pieces = size_.levels.lines * groups;
    const auto fetch = [=](U32 position) {
      std::vector<Expr> part;
      deal(pieces, true, [&](int, U32 piece) {
        part.push_back(
            rows.factors(first + piece / groups, position / (depth / groups) + piece % groups));
      });
      return part;
    };
    const auto commit = [=, this](const std::vector<Expr>& part, U32 buffer) {
      deal(pieces, false, [&](int round, U32 piece) {
        for (int i = 0; i < size_.factors; ++i) {
          factors_->store(place(buffer, piece % groups, i, piece / groups), F32(part[round])[i]);
        }
      });
    };
    const int per_vector = depth / size_.levels.vectors;
    return {levels_.stage([=](U32 position, U32 line, U32 vector) {
              return rows.levels(first + line, position + vector * per_vector);
            }),
            {fetch, commit}};
  }

  /// Quantised weights become bytes with no rounding. A thread takes whole units.
  [[nodiscard]] Stage byte_stage(const ops::Packing& packing, const Operand& rows,
                                 U32 first) const {
    const int units = size_.levels.vectors / 2;
    const int groups_each = size_.groups / units;
    const int lines = size_.levels.lines;
    const auto fetch = [=](U32 position) {
      return fetch_units(packing, rows, first, position, lines, units);
    };
    const auto commit = [=, this](const std::vector<Expr>& part, U32 buffer) {
      deal(lines * units, false, [&](int round, U32 piece) {
        const PackedUnit unit(packing.format, part, round);
        const U32 line = piece / units;
        for (int half = 0; half < 2; ++half) {
          std::vector<U32> words(4);
          for (int i = 0; i < 4; ++i) words[i] = unit.level_bytes((4 * half) + i);
          levels_.store(buffer, line, piece % units * 2 + half, U32::of(words));
          if (half >= groups_each) continue;
          const U32 group = piece % units * groups_each + half;
          factors_->store(place(buffer, group, 0, line), unit.scale(half));
          if (size_.factors > 1) factors_->store(place(buffer, group, 1, line), unit.offset(half));
        }
      });
    };
    return {fetch, commit};
  }

  [[nodiscard]] std::vector<F32> factors_of(U32 buffer, U32 group, U32 line) const {
    std::vector<F32> values(size_.factors);
    for (int i = 0; i < size_.factors; ++i) {
      values[i] = F32(factors_->load(place(buffer, group, i, line)));
    }
    return values;
  }

  /// The same for a whole tile. With a stride of 0, a line's factor fills its row, or its column.
  [[nodiscard]] std::vector<F32> factor_tiles(U32 buffer, U32 group, U32 line, bool of_rows) const {
    std::vector<F32> tiles(size_.factors);
    for (int i = 0; i < size_.factors; ++i) {
      tiles[i] =
          F32(load_tile(Element::SumTile, *factors_, place(buffer, group, i, line), 0, of_rows));
    }
    return tiles;
  }

 private:
  [[nodiscard]] U32 place(U32 buffer, U32 group, int factor, U32 line) const {
    return ((buffer * size_.groups + group) * size_.factors + factor) * size_.levels.lines + line;
  }

  Size size_;
  SharedLines levels_;
  std::optional<Shared> factors_;
};

std::array<LevelTile::Size, 2> tile_sizes(const Product& product, const GemmTiling& tiling) {
  const Rounding left = left_rounding(product, tiling.method);
  // Weights that are f16, or decode to it, need no scale.
  const bool is_scaled =
      left.is_bytes || product.b_rounding || right_rounding(product, tiling.method);
  return {LevelTile::Size(tiling.m, left.factors(), left, tiling),
          LevelTile::Size(tiling.n, is_scaled ? left.factors() : 0, left, tiling)};
}

std::vector<Stage> right_stages(const LevelTile& tile, const GemmBlock& block, int depth) {
  const Product& product = block.product;
  if (product.b_rounding) {
    return tile.stages({std::get<Operand>(block.b), *product.b_rounding, product.k}, block.column,
                       depth);
  }
  if (product.a_rounding->is_bytes)
    return {tile.byte_stage(*product.packing, std::get<Operand>(block.b), block.column)};
  if (product.packing) {
    return {tile.levels().stage(*product.packing, std::get<Operand>(block.b), block.column, false,
                                DType::F16)};
  }
  return {tile.levels().stage([&block](U32 position, U32 line, U32 vector) {
    return std::get<Operand>(block.b)
        .at(1, block.column + line)
        .load_halves(position + vector * 8, DType::F16);
  })};
}

/// The formula above, for scalars or for tiles.
F32 with_group(F32 total, F32 partial, const std::vector<F32>& a, const std::vector<F32>& b) {
  if (b.size() > 1) total = a[1] * b[1] + total;
  return partial * (b.empty() ? a[0] : a[0] * b[0]) + total;
}

/// `partial` and the products of four words by four. Sums of f16 run in two lanes.
Expr with_products(Expr partial, U32 a, U32 b, bool is_bytes) {
  for (int i = 0; i < 4; ++i) {
    const Expr product =
        is_bytes ? Expr(dot_bytes(a[i], b[i])) : Expr(as_halves(a[i]) * as_halves(b[i]));
    partial = partial.id() == kNone ? product : apply(Code::Add, product, partial);
  }
  return partial;
}

/// A thread's part is `part_m` neighbouring rows by four neighbouring columns, or by several such
/// fours that are spread over the block.
class RegisterSums {
 public:
  RegisterSums(const GemmTiling& tiling, const Rounding& rounding)
      : tiling_(tiling), rounding_(rounding) {
    for (int i = 0; i < tiling.part_m * tiling.part_n; ++i) totals_.emplace_back("total", 0.0F);
  }

  void add_group(const LevelTile& a, const LevelTile& b, U32 buffer, U32 group) {
    const int vectors = rounding_.group / rounding_.levels_per_word() / 4;
    std::vector<Expr> partials(totals_.size());
    const auto add_vector = [&](U32 vector, bool ends_group) {
      add_products(partials, a, b, {buffer, group, group * vectors + vector, ends_group});
    };
    add_vector(0, vectors == 1);
    if (tiling_.is_lean && vectors > 2) {
      std::vector<Var<Expr>> carried;
      carried.reserve(partials.size());
      for (const Expr partial : partials) carried.emplace_back("partial", partial);
      loop(1, vectors - 1, 1, [&](U32 vector) {
        partials.assign(carried.begin(), carried.end());
        add_vector(vector, false);
        for (std::size_t i = 0; i < carried.size(); ++i) carried[i] = partials[i];
      });
      partials.assign(carried.begin(), carried.end());
    } else {
      for (int vector = 1; vector < vectors - 1; ++vector) add_vector(vector, false);
    }
    if (vectors > 1) add_vector(vectors - 1, true);
  }

  void write(const GemmBlock& block) const {
    for (int i = 0; i < tiling_.part_m; ++i) {
      for (int j = 0; j < tiling_.part_n; j += 4) {
        const auto four = totals_.begin() + (i * tiling_.part_n) + j;
        block.write(block.row + tiling_.own_row() + i, block.column + column(j),
                    F32::of({four, four + 4}));
      }
    }
  }

 private:
  struct Place {
    U32 buffer, group, vector;
    bool ends_group;
  };

  /// Adds one vector's products to the partial sums, and those to the totals if a group ends there.
  void add_products(std::vector<Expr>& partials, const LevelTile& a, const LevelTile& b,
                    const Place& at) {
    const auto factors_of = [&](const LevelTile& tile, U32 line) {
      return at.ends_group ? tile.factors_of(at.buffer, at.group, line) : std::vector<F32>();
    };
    const int columns = tiling_.part_n;
    std::vector<U32> right(columns);
    std::vector<std::vector<F32>> right_factors(columns);
    for (int j = 0; j < columns; ++j) {
      right[j] = b.levels().load(at.buffer, column(j), at.vector);
      right_factors[j] = factors_of(b, column(j));
    }
    for (int i = 0; i < tiling_.part_m; ++i) {
      const U32 row = tiling_.own_row() + i;
      const U32 left = a.levels().load(at.buffer, row, at.vector);
      const std::vector<F32> left_factors = factors_of(a, row);
      for (int j = 0; j < columns; ++j) {
        Expr& partial = partials[(i * columns) + j];
        partial = with_products(partial, left, right[j], rounding_.is_bytes);
        if (!at.ends_group) continue;
        Var<F32>& total = totals_[(i * columns) + j];
        total = with_group(total, F32::from(fold_lanes(Code::Add, partial)), left_factors,
                           right_factors[j]);
      }
    }
  }

  [[nodiscard]] U32 column(int j) const {
    const int across = tiling_.n / tiling_.part_n;
    return (thread() % across + j / 4 * across) * 4 + j % 4;
  }

  GemmTiling tiling_;
  Rounding rounding_;
  std::vector<Var<F32>> totals_;
};

class TileSums {
 public:
  TileSums(const GemmTiling& tiling, const Rounding& rounding, const MatrixShape& shape)
      : tiling_(tiling), rounding_(rounding), shape_(shape), across_(tiling.part_n / shape.n) {
    use_tiles(shape);
    for (int i = 0; i < tiling.part_m / shape.m * across_; ++i) {
      totals_.emplace_back("total", zero_tile(Element::SumTile));
    }
  }

  void add_group(const LevelTile& a, const LevelTile& b, U32 buffer, U32 group) {
    const auto tiles_of = [&](const LevelTile& tile, Element kind, U32 line) {
      std::vector<Expr> tiles;
      for (int k = 0; k < rounding_.group; k += shape_.k) {
        const U32 word = (group * rounding_.group + k) / rounding_.levels_per_word();
        tiles.push_back(tile.levels().tile(kind, buffer, line, word, kind == Element::RightTile));
      }
      return tiles;
    };
    std::vector<std::vector<Expr>> right;
    std::vector<std::vector<F32>> right_factors;
    for (int j = 0; j < across_; ++j) {
      const U32 column = tiling_.own_column() + j * shape_.n;
      right.push_back(tiles_of(b, Element::RightTile, column));
      right_factors.push_back(b.factor_tiles(buffer, group, column, false));
    }
    for (int i = 0; i < tiling_.part_m / shape_.m; ++i) {
      const U32 row = tiling_.own_row() + i * shape_.m;
      const std::vector<Expr> left = tiles_of(a, Element::LeftTile, row);
      const std::vector<F32> left_factors = a.factor_tiles(buffer, group, row, true);
      for (int j = 0; j < across_; ++j) {
        Expr partial = zero_tile(Element::PartialTile);
        for (std::size_t k = 0; k < left.size(); ++k) {
          partial = multiplied(left[k], right[j][k], partial);
        }
        Var<Expr>& total = totals_[(i * across_) + j];
        total =
            with_group(F32(total.get()), F32(emit(Code::Convert, {Element::SumTile, 1}, {partial})),
                       left_factors, right_factors[j]);
      }
    }
  }

  void write(const GemmBlock& block) const { write_tiles(block, tiling_, shape_, totals_, 1.0F); }

 private:
  GemmTiling tiling_;
  Rounding rounding_;
  MatrixShape shape_;
  int across_;
  std::vector<Var<Expr>> totals_;
};

/// See `tile_pool`.
int pool_words(const Rounding& rounding, const std::optional<MatrixShape>& shape) {
  return shape ? std::min(shape->k / rounding.levels_per_word(), 4) : 4;
}

}  // namespace

Rounding left_rounding(const Product& product, Method method) {
  if (!uses_bytes(method)) return {.is_bytes = false, .group = kShortGroup};
  if (product.packed_along_n) return {};
  const quant::Format& format = product.packing->format;
  return {.group = quant::kUnit / groups_per_unit(format), .has_sums = has_offsets(format)};
}

std::optional<Rounding> right_rounding(const Product& product, Method method) {
  const bool is_ready = product.packing
                            ? !product.packed_along_n
                            : product.b.dtype == DType::F16 && product.b.strides[0] == 1;
  return is_ready ? std::nullopt : std::optional(left_rounding(product, method));
}

int rounded_gemm_bytes(const GemmTiling& tiling, const Product& product,
                       const Capabilities& device) {
  const auto [a, b] = tile_sizes(product, tiling);
  const int factors = 4 * (a.factor_count() + b.factor_count());
  const int levels = a.levels.bytes() + b.levels.bytes();
  const std::optional<MatrixShape> shape = tile_shape(device, tiling.method);
  const int writing = shape ? tile_writing_bytes(tiling, *shape) : 0;
  const bool shares_pool = pool_words(left_rounding(product, tiling.method), shape) == 4;
  return factors + (shares_pool ? std::max(levels, writing) : levels + writing);
}

void multiply_rounded(const GemmBlock& block, const GemmTiling& tiling,
                      const Capabilities& device) {
  const Rounding& rounding = *block.product.a_rounding;
  const std::optional<MatrixShape> shape = tile_shape(device, tiling.method);
  const Shared pool = tile_pool(pool_words(rounding, shape));
  const auto [a_size, b_size] = tile_sizes(block.product, tiling);
  const LevelTile a("a_factors", pool, 0, a_size);
  const LevelTile b("b_factors", pool, a.levels().end(), b_size);
  std::vector<Stage> stages =
      a.stages({std::get<Operand>(block.a), rounding, block.product.k}, block.row, tiling.k);
  std::ranges::copy(right_stages(b, block, tiling.k), std::back_inserter(stages));

  const auto multiply = [&](auto sums) {
    staged_loop(block.k_begin, block.k_end, tiling.k, tiling.buffers, stages, [&](U32, U32 buffer) {
      loop(0, tiling.k / rounding.group, 1,
           [&](U32 group) { sums.add_group(a, b, buffer, group); });
    });
    sums.write(block);
  };
  shape ? multiply(TileSums(tiling, rounding, *shape)) : multiply(RegisterSums(tiling, rounding));
}

}  // namespace weft::gpu
