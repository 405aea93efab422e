#pragma once

#include <functional>
#include <vector>

#include "gpu/kernels/lowering.h"
#include "ops/packed.h"

// Tiles on their way from global memory, through registers, to shared memory.

namespace weft::gpu {

struct Stage {
  /// This thread's part of the tile that starts at a position.
  std::function<std::vector<Expr>(U32 position)> fetch;
  /// Puts that part into one of the shared buffers.
  std::function<void(const std::vector<Expr>& part, U32 buffer)> commit;
  /// If set, it sees each part first, and a barrier lies between that and `commit`.
  std::function<void(const std::vector<Expr>& part)> survey{};
};

/// Calls `compute(position, buffer)` for each tile from `begin` to `end`, with its stages in shared
/// memory. The next tile is fetched meanwhile. A second buffer saves one of two barriers.
void staged_loop(U32 begin, U32 end, std::int64_t step, int buffers,
                 const std::vector<Stage>& stages, const std::function<void(U32, U32)>& compute);

/// Deals `count` pieces to the workgroup, and calls `body(round, piece)` for this thread's. Spare
/// threads repeat earlier pieces if `repeat` is set, and else stand by.
void deal(int count, bool repeat, const std::function<void(int, U32)>& body);

/// Lines of halves in a pool of shared memory, for a matrix unit to read. Each line is padded by 16
/// bytes, so that eight lines start in different banks.
class HalfLines {
 public:
  /// Takes the pool's elements from `offset`, for `buffers` tiles.
  HalfLines(Shared pool, int offset, int lines, int length, int buffers = 1);

  [[nodiscard]] static int bytes(int lines, int length) { return lines * (length + 8) * 2; }
  [[nodiscard]] int end() const { return offset_ + (buffers_ * lines_ * pitch()); }

  /// `source(position, line, element)` gives eight packed halves.
  [[nodiscard]] Stage stage(const std::function<U32(U32, U32, U32)>& source) const;
  /// For lines of quantised weights, which are decoded to `half` on their way from the registers. A
  /// tile starts at the row `first` and the position's column, or with `down_rows` the other way
  /// round.
  [[nodiscard]] Stage stage(const ops::Packing& packing, const Operand& rows, U32 first,
                            bool down_rows, DType half) const;
  /// The tile whose corner is at `line` and `element`. The lines are its rows, or else its columns.
  [[nodiscard]] Expr tile(Element kind, U32 buffer, U32 line, U32 element, bool by_columns) const;

 private:
  [[nodiscard]] int pitch() const { return (length_ / 8) + 1; }

  void store(U32 buffer, U32 line, U32 vector, Expr halves) const;

  Shared pool_;
  int offset_, lines_, length_, buffers_;
};

[[nodiscard]] inline Shared tile_pool() { return {"tiles", {Element::U32, 4}}; }

/// Calls `body(row, column)` for each run of four that this thread gets when its subgroup drains
/// `columns` columns of sum tiles. Neighbouring threads get neighbouring runs.
void for_each_drained(int columns, const MatrixShape& shape, int subgroup_size,
                      const std::function<void(U32, U32)>& body);
/// Hands a row of a subgroup's sum tiles to `write(row, column, four sums)`, by way of the pool. A
/// barrier must have ended the pool's other uses.
void drain_tiles(const std::vector<Expr>& tiles, const MatrixShape& shape, int subgroup_size,
                 const std::function<void(U32, U32, F32)>& write);
/// The shared memory that it needs.
[[nodiscard]] int drain_bytes(int columns, const MatrixShape& shape, int subgroups);

}  // namespace weft::gpu
