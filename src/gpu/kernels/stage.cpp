#include "gpu/kernels/stage.h"

#include "gpu/kernels/packed.h"
#include "gpu/shader/tile.h"

namespace weft::gpu {

void staged_loop(U32 begin, U32 end, std::int64_t step, int buffers,
                 const std::vector<Stage>& stages, const std::function<void(U32, U32)>& compute) {
  std::vector<std::vector<Var<Expr>>> fetched(stages.size());
  for (std::size_t i = 0; i < stages.size(); ++i) {
    for (const Expr value : stages[i].fetch(begin)) fetched[i].emplace_back("fetched", value);
  }
  loop(begin, end, step, [&](U32 position) {
    const U32 buffer = position / step % buffers;
    bool needs_barrier = buffers == 1;
    for (std::size_t i = 0; i < stages.size(); ++i) {
      if (!stages[i].survey) continue;
      stages[i].survey({fetched[i].begin(), fetched[i].end()});
      needs_barrier = true;
    }
    if (needs_barrier) barrier();
    for (std::size_t i = 0; i < stages.size(); ++i) {
      stages[i].commit({fetched[i].begin(), fetched[i].end()}, buffer);
    }
    barrier();
    when(position + step < end, [&] {
      const U32 next = assume_below(position + step, end);
      for (std::size_t i = 0; i < stages.size(); ++i) {
        const std::vector<Expr> values = stages[i].fetch(next);
        for (std::size_t j = 0; j < values.size(); ++j) fetched[i][j] = values[j];
      }
    });
    compute(position, buffer);
  });
}

void deal(int count, bool repeat, const std::function<void(int, U32)>& body) {
  for (int round = 0; round * thread_count() < count; ++round) {
    const U32 piece = thread() + round * thread_count();
    when(repeat ? Bool(true) : piece < count, [&] { body(round, piece % count); });
  }
}

HalfLines::HalfLines(Shared pool, int offset, int lines, int length, int buffers)
    : pool_(pool), offset_(offset), lines_(lines), length_(length), buffers_(buffers) {
  pool.reserve(end());
}

Stage HalfLines::stage(const std::function<U32(U32, U32, U32)>& source) const {
  const int per_line = length_ / 8;
  const int pieces = lines_ * per_line;
  // Eight threads write at once. Where they cover two lines, those must be four apart to lie in
  // different banks.
  const auto line_of = [=](U32 piece) {
    const U32 i = piece / per_line;
    return per_line == 4 ? i / 8 * 8 + i % 2 * 4 + i % 8 / 2 : i;
  };
  const auto fetch = [=](U32 position) {
    std::vector<Expr> part;
    deal(pieces, true, [&](int, U32 piece) {
      part.push_back(source(position, line_of(piece), piece % per_line * 8));
    });
    return part;
  };
  const auto commit = [=, *this](const std::vector<Expr>& part, U32 buffer) {
    deal(pieces, false, [&](int round, U32 piece) {
      store(buffer, line_of(piece), piece % per_line, part[round]);
    });
  };
  return {fetch, commit};
}

Stage HalfLines::stage(const ops::Packing& packing, const Operand& rows, U32 first, bool down_rows,
                       DType half) const {
  const int per_line = length_ / quant::kUnit;
  const int pieces = lines_ * per_line;
  const auto fetch = [=](U32 position) {
    const U32 row = down_rows ? position : first;
    const U32 column = down_rows ? first : position;
    std::vector<Expr> part;
    deal(pieces, true, [&](int, U32 piece) {
      const std::vector<Expr> words = PackedUnit::fetch(packing, rows[row + piece / per_line],
                                                        column / quant::kUnit + piece % per_line);
      part.insert(part.end(), words.begin(), words.end());
    });
    return part;
  };
  const auto commit = [=, *this](const std::vector<Expr>& part, U32 buffer) {
    deal(pieces, false, [&](int round, U32 piece) {
      const bool cuts = half == DType::BF16;
      const PackedUnit unit(packing.format, part, round, cuts ? kGainBeforeCut : 1);
      const auto pack = cuts ? pack_cut_bf16 : pack_small_halves;
      for (int i = 0; i < 4; ++i) {
        store(buffer, piece / per_line, piece % per_line * 4 + i,
              U32::of({pack(unit.weights(2 * i)), pack(unit.weights((2 * i) + 1))}));
      }
    });
  };
  return {fetch, commit};
}

void HalfLines::store(U32 buffer, U32 line, U32 vector, Expr halves) const {
  pool_.store((buffer * lines_ + line) * pitch() + vector + offset_, halves);
}

Expr HalfLines::tile(Element kind, U32 buffer, U32 line, U32 element, bool by_columns) const {
  const U32 first = (buffer * lines_ + line) * pitch() + element / 8 + offset_;
  return load_tile(kind, pool_, first, pitch(), by_columns);
}

int drain_bytes(int columns, const MatrixShape& shape, int subgroups) {
  return subgroups * shape.m * (columns + 4) * 4;
}

void for_each_drained(int columns, const MatrixShape& shape, int subgroup_size,
                      const std::function<void(U32, U32)>& body) {
  const int per_row = columns / 4;
  for (int first = 0; first < shape.m * per_row; first += subgroup_size) {
    const U32 piece = thread() % subgroup_size + first;
    when(piece < shape.m * per_row, [&] { body(piece / per_row, piece % per_row * 4); });
  }
}

void drain_tiles(const std::vector<Expr>& tiles, const MatrixShape& shape, int subgroup_size,
                 const std::function<void(U32, U32, F32)>& write) {
  const int columns = static_cast<int>(tiles.size()) * shape.n;
  const int pitch = (columns / 4) + 1;
  const Shared pool = tile_pool();
  pool.reserve(drain_bytes(columns, shape, thread_count() / subgroup_size) / 16);
  const U32 own = thread() / subgroup_size * (shape.m * pitch);

  subgroup_barrier();
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    store_tile(tiles[i], pool, own + i * shape.n / 4, pitch);
  }
  subgroup_barrier();
  for_each_drained(columns, shape, subgroup_size, [&](U32 row, U32 column) {
    write(row, column, F32::from_bits(pool.load(own + row * pitch + column / 4)));
  });
}

}  // namespace weft::gpu
