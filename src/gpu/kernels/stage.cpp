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

SharedLines::SharedLines(Shared pool, int offset, const Size& size)
    : pool_(pool), offset_(offset), size_(size) {
  pool.reserve(end() * 4 / pool.type().lanes);
}

Stage SharedLines::stage(const std::function<U32(U32, U32, U32)>& source) const {
  const int per_line = size_.vectors;
  const int pieces = size_.lines * per_line;
  // Eight threads write at once. Where they cover two lines, those must be four apart to lie in
  // different banks.
  const auto line_of = [=, spreads = per_line == 4 && size_.bundle == 1](U32 piece) {
    const U32 i = piece / per_line;
    return spreads ? i / 8 * 8 + i % 2 * 4 + i % 8 / 2 : i;
  };
  const auto fetch = [=](U32 position) {
    std::vector<Expr> part;
    deal(pieces, true, [&](int, U32 piece) {
      part.push_back(source(position, line_of(piece), piece % per_line));
    });
    return part;
  };
  const auto commit = [=, *this](const std::vector<Expr>& part, U32 buffer) {
    deal(pieces, false, [&](int round, U32 piece) {
      store(buffer, line_of(piece), piece % per_line, U32(part[round]));
    });
  };
  return {fetch, commit};
}

Stage SharedLines::stage(const ops::Packing& packing, const Operand& rows, U32 first,
                         bool down_rows, DType half) const {
  const int per_line = size_.vectors / 4;
  const int pieces = size_.lines * per_line;
  const auto fetch = [=](U32 position) {
    return down_rows ? fetch_units(packing, rows, position, first, pieces / per_line, per_line)
                     : fetch_units(packing, rows, first, position, pieces / per_line, per_line);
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

U32 SharedLines::place(U32 buffer, U32 line, U32 vector) const {
  const int pitch = (size_.bundle * size_.vectors) + 1;
  return buffer * size_.buffer_vectors() + line / size_.bundle * pitch +
         line % size_.bundle * size_.vectors + vector + offset_;
}

void SharedLines::store(U32 buffer, U32 line, U32 vector, U32 words) const {
  const U32 index = place(buffer, line, vector);
  if (pool_.type().lanes == 4) return pool_.store(index, words);
  pool_.store(index * 2, U32::of({words[0], words[1]}));
  pool_.store(index * 2 + 1, U32::of({words[2], words[3]}));
}

U32 SharedLines::load(U32 buffer, U32 line, U32 vector) const {
  return U32(pool_.load(place(buffer, line, vector)));
}

Expr SharedLines::tile(Element kind, U32 buffer, U32 line, U32 word, bool by_columns) const {
  const int words = pool_.type().lanes;
  return load_tile(kind, pool_, place(buffer, line, 0) * (4 / words) + word / words,
                   (size_.vectors + 1) * (4 / words), by_columns);
}

std::vector<Expr> fetch_units(const ops::Packing& packing, const Operand& rows, U32 row, U32 column,
                              int row_count, int units_each) {
  std::vector<Expr> part;
  deal(row_count * units_each, true, [&](int, U32 piece) {
    const std::vector<Expr> words = PackedUnit::fetch(packing, rows[row + piece / units_each],
                                                      column / quant::kUnit + piece % units_each);
    part.insert(part.end(), words.begin(), words.end());
  });
  return part;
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
  drain_tiles({tiles}, 0, shape, subgroup_size, write);
}

void drain_tiles(const std::vector<std::vector<Expr>>& rows, U32 chosen, const MatrixShape& shape,
                 int subgroup_size, const std::function<void(U32, U32, F32)>& write) {
  const int columns = static_cast<int>(rows[0].size()) * shape.n;
  const int pitch = (columns / 4) + 1;
  const Shared pool = tile_pool();
  pool.reserve(drain_bytes(columns, shape, thread_count() / subgroup_size) / 16);
  const U32 own = thread() / subgroup_size * (shape.m * pitch);

  subgroup_barrier();
  for (std::size_t row = 0; row < rows.size(); ++row) {
    when(equal(chosen, row), [&] {
      for (std::size_t i = 0; i < rows[row].size(); ++i) {
        store_tile(rows[row][i], pool, own + i * shape.n / 4, pitch);
      }
    });
  }
  subgroup_barrier();
  for_each_drained(columns, shape, subgroup_size, [&](U32 row, U32 column) {
    write(row, column, F32::from_bits(pool.load(own + row * pitch + column / 4)));
  });
}

}  // namespace weft::gpu
