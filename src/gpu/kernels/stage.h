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

/// Deals the units of a tile of quantised rows to the workgroup, row by row, and loads this
/// thread's for `PackedUnit` to decode.
[[nodiscard]] std::vector<Expr> fetch_units(const ops::Packing& packing, const Operand& rows,
                                            U32 row, U32 column, int row_count, int units_each);

/// Lines of packed halves or bytes in a pool of shared memory, in vectors of 16 bytes.
class SharedLines {
 public:
  struct Size {
    int lines;
    int vectors;  ///< Of each line.
    int buffers = 1;
    /// A spare vector follows each bundle of this many lines, so that eight bundles start in
    /// different banks. A matrix unit needs bundles of one.
    int bundle = 1;

    [[nodiscard]] int buffer_vectors() const { return (lines * vectors) + (lines / bundle); }
    [[nodiscard]] int bytes() const { return 16 * buffers * buffer_vectors(); }
  };

  /// Takes the pool's vectors from `offset` on.
  SharedLines(Shared pool, int offset, const Size& size);

  [[nodiscard]] const Size& size() const { return size_; }
  [[nodiscard]] int end() const { return offset_ + (size_.bytes() / 16); }

  /// `source(position, line, vector)` gives four words.
  [[nodiscard]] Stage stage(const std::function<U32(U32, U32, U32)>& source) const;
  /// For lines of quantised weights, which are decoded to `half` on their way from the registers. A
  /// tile starts at the row `first` and the position's column, or with `down_rows` the other way
  /// round.
  [[nodiscard]] Stage stage(const ops::Packing& packing, const Operand& rows, U32 first,
                            bool down_rows, DType half) const;

  void store(U32 buffer, U32 line, U32 vector, U32 words) const;
  [[nodiscard]] U32 load(U32 buffer, U32 line, U32 vector) const;
  /// The tile whose corner is at `line` and `word`. The lines are its rows, or else its columns.
  [[nodiscard]] Expr tile(Element kind, U32 buffer, U32 line, U32 word, bool by_columns) const;

 private:
  [[nodiscard]] U32 place(U32 buffer, U32 line, U32 vector) const;

  Shared pool_;
  int offset_;
  Size size_;
};

/// A tile starts on an element of the pool, so one whose lines have under four words needs a pool
/// of narrower elements.
[[nodiscard]] inline Shared tile_pool(int words = 4) { return {"tiles", {Element::U32, words}}; }

/// Calls `body(row, column)` for each run of four that this thread gets when its subgroup drains
/// `columns` columns of sum tiles. Neighbouring threads get neighbouring runs.
void for_each_drained(int columns, const MatrixShape& shape, int subgroup_size,
                      const std::function<void(U32, U32)>& body);
/// Hands a row of a subgroup's sum tiles to `write(row, column, four sums)`, by way of the pool. A
/// barrier must have ended the pool's other uses.
void drain_tiles(const std::vector<Expr>& tiles, const MatrixShape& shape, int subgroup_size,
                 const std::function<void(U32, U32, F32)>& write);
/// The same for the row `chosen` of several, which is the same in all threads.
void drain_tiles(const std::vector<std::vector<Expr>>& rows, U32 chosen, const MatrixShape& shape,
                 int subgroup_size, const std::function<void(U32, U32, F32)>& write);
/// The shared memory that it needs.
[[nodiscard]] int drain_bytes(int columns, const MatrixShape& shape, int subgroups);

}  // namespace weft::gpu
