#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gpu/kernels/head_row.h"
#include "gpu/kernels/stage.h"
#include "gpu/kernels/tile_scale.h"

// Each attention kernel has the same form. A workgroup holds a block of its own rows (queries, or
// keys) in registers, and streams the other side past them through shared memory. It takes dot
// products of the two, turns them into weights, and adds weighted streamed rows to its totals. An
// engine supplies those steps, from plain multiply-adds or from a matrix unit, so the algorithms
// are written once.

namespace weft::gpu {

struct AttentionTiling {
  int rows;       ///< Own rows of a workgroup.
  int part_rows;  ///< Those of one team or one subgroup.
  int staged;     ///< Streamed rows in shared memory.
  int step;       ///< Streamed rows whose weights are in registers.
  int team;       ///< Threads that share a row's head dimension; 0 for a matrix unit.
  /// Whether a matrix unit loads the own rows from shared memory at each step, to spare registers.
  bool is_lean = false;

  [[nodiscard]] int threads(const Capabilities& device) const {
    return rows / part_rows * (team > 0 ? team : device.subgroup_size);
  }
  [[nodiscard]] Method method() const { return team > 0 ? Method::Floats : Method::Tiles; }
  [[nodiscard]] std::string describe() const;
};

enum class AttentionPass : std::uint8_t { Forward, QueryGradient, KeyGradient };

/// The tilings worth timing for these operands, with the best guess first.
[[nodiscard]] std::vector<AttentionTiling> attention_tilings(const Lowering& lowering,
                                                             AttentionPass pass, const View& q,
                                                             const View& k, const View& v);

/// The vector of a head at a row; empty beyond the last.
using RowSource = std::function<HeadRow(U32)>;
/// A thread's scalars, by its `rows()` and then its `columns()`.
using Weights = std::vector<std::vector<F32>>;

class AttentionEngine {
 public:
  struct Held {
    std::vector<Expr> parts;
    F32 unit = 1.0F;                     ///< By which the parts were divided.
    std::optional<SharedLines> lines{};  ///< Instead of the parts.
  };
  struct Totals {
    std::vector<Var<Expr>> parts;
    TileScale scale{"totals_scale", false};
  };

  virtual ~AttentionEngine() = default;

  /// The own rows within the block, and the streamed rows within a step, that this thread sees.
  [[nodiscard]] virtual std::vector<U32> rows() const = 0;
  [[nodiscard]] virtual std::vector<U32> columns() const = 0;
  /// Combines a value over the threads that see the other columns of the same row.
  [[nodiscard]] virtual F32 across_columns(Code combine, F32 value) const = 0;
  /// True for one of the threads that see a row.
  [[nodiscard]] virtual Bool leads() const = 0;

  [[nodiscard]] virtual Held hold(const RowSource& own) = 0;
  /// Streams through the first or the second of two places in shared memory.
  [[nodiscard]] virtual Stage stage(int place, const RowSource& streamed) = 0;
  /// `first` is the step's first row within the staged ones.
  [[nodiscard]] virtual Weights dot(const Held& held, int place, U32 first) const = 0;

  [[nodiscard]] virtual Totals zero_totals() const = 0;
  virtual void accumulate(Totals& totals, const Weights& weights, int place, U32 first) const = 0;
  virtual void scale(Totals& totals, const std::vector<F32>& by_row) const = 0;
  virtual void store(const Totals& totals, const RowSource& own) const = 0;
};

[[nodiscard]] std::unique_ptr<AttentionEngine> register_engine(const AttentionTiling& tiling,
                                                               int head_size);
[[nodiscard]] int register_engine_bytes(const AttentionTiling& tiling, int head_size,
                                        const Capabilities& device);

[[nodiscard]] std::unique_ptr<AttentionEngine> matrix_engine(const AttentionTiling& tiling,
                                                             int head_size, DType operands,
                                                             const Lowering& lowering);
[[nodiscard]] int matrix_engine_bytes(const AttentionTiling& tiling, AttentionPass pass,
                                      int head_size, const Capabilities& device);

}  // namespace weft::gpu
