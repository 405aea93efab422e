#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gpu/kernels/lowering.h"
#include "gpu/kernels/patches.h"
#include "gpu/kernels/rounding.h"
#include "ops/experts.h"
#include "ops/packed.h"

// A GEMM has three layers. The global one (gemm.cpp) places a workgroup on a block of the result
// and a range of k. Stages (stage.h) bring tiles of the operands to shared memory. A block
// multiplier keeps the sums in registers, and multiplies by one of the methods in `Method`.

namespace weft::gpu {

/// [batch, m, k] by [batch, k, n].
struct Product {
  explicit Product(const Task& task);

  [[nodiscard]] double flops() const;
  /// Each operand's type and layout.
  [[nodiscard]] std::string describe_operands() const;
  /// The sizes too.
  [[nodiscard]] std::string describe() const;

  /// The selection of experts to time it with, if it has one.
  [[nodiscard]] std::vector<Choice::Input> typical_inputs() const;

  /// With experts, b is the first one's matrix. A gathered product has a batch of pairs with one
  /// row each, and the gradient of the weights a batch of experts, which share k.
  struct Experts {
    ops::ExpertProduct::Kind kind;
    View selection;
    View matrices{};  ///< Those of all experts, each laid out as b is.
    std::int64_t count = 0;
  };

  View a, b;
  std::optional<Experts> experts;
  const ops::Packing* packing;  ///< If there is one, b is [n, words] or [k, words].
  bool packed_along_n;          ///< Whether it is the second, as in a gradient.
  ops::Leeway leeway;
  bool has_long_epilogue;
  int batch_axes;
  std::int64_t batch, m, n, k;
  /// If they exist, the rows of a and the columns of b have been divided by these.
  View a_units{}, b_units{};
  /// If set, a is the words of m rounded rows, and b those of n.
  std::optional<Rounding> a_rounding{}, b_rounding{};
  /// If set, they stand for a if they lie along k, and else for b. The batch is their groups.
  std::optional<Patches> patches{};
};

struct GemmTiling {
  int m, n, k;         ///< A workgroup's block, and its step along k.
  int part_m, part_n;  ///< The part of the block that one thread or one subgroup holds.
  int buffers = 1;
  int splits = 1;  ///< Workgroups that share a block, each with a range of k.
  Method method = Method::Floats;
  /// Whether the terms of a group are added in a loop, which takes the fewest registers.
  bool is_lean = false;

  [[nodiscard]] int parts() const { return (m / part_m) * (n / part_n); }
  [[nodiscard]] int threads(const Capabilities& device) const {
    return parts() * (uses_matrix_unit(method) ? device.subgroup_size : 1);
  }
  [[nodiscard]] std::string describe() const;

  // Within a kernel: where this thread's part lies in the block.
  [[nodiscard]] U32 own_row() const { return own_part() / (n / part_n) * part_m; }
  [[nodiscard]] U32 own_column() const { return own_part() % (n / part_n) * part_n; }
  [[nodiscard]] U32 own_part() const { return thread() / (thread_count() / parts()); }
};

/// The tilings worth timing, with the best guess first.
[[nodiscard]] std::vector<GemmTiling> gemm_tilings(const Product& product,
                                                   const Capabilities& device);

/// Offers those tilings for a product with the epilogue of `task`.
void lower_product(Lowering& lowering, const Task& task, const Product& product);

/// An operand of a product: a tensor in memory, or the patches of a convolution.
using Factor = std::variant<Operand, PatchOperand>;

/// A workgroup's work. Both operands have k as their first axis, unless they are packed or rounded.
struct GemmBlock {
  const Product& product;
  Factor a, b;
  U32 row, column;
  U32 k_begin, k_end;
  /// Takes the four sums from a row and a column of the whole result.
  std::function<void(U32, U32, F32)> write;
  /// Starts the loads that writing there will need.
  std::function<void(U32, U32)> prepare_write;
};

void multiply_in_registers(const GemmBlock& block, const GemmTiling& tiling);
[[nodiscard]] int register_gemm_bytes(const GemmTiling& tiling);

void multiply_on_matrix_unit(const GemmBlock& block, const GemmTiling& tiling,
                             const Capabilities& device);
[[nodiscard]] int matrix_gemm_bytes(const GemmTiling& tiling, const Product& product,
                                    const MatrixShape& shape);
/// Writes a subgroup's sum tiles, which are its part row by row, times `unit`.
void write_tiles(const GemmBlock& block, const GemmTiling& tiling, const MatrixShape& shape,
                 const std::vector<Var<Expr>>& sums, F32 unit);
/// The shared memory that it needs.
[[nodiscard]] int tile_writing_bytes(const GemmTiling& tiling, const MatrixShape& shape);

/// How a method that needs leeway has the rows of a rounded.
[[nodiscard]] Rounding left_rounding(const Product& product, Method method);
/// The same for the columns of b, unless it reads them as they are.
[[nodiscard]] std::optional<Rounding> right_rounding(const Product& product, Method method);
/// Needs a product whose operands have been rounded so.
void multiply_rounded(const GemmBlock& block, const GemmTiling& tiling, const Capabilities& device);
[[nodiscard]] int rounded_gemm_bytes(const GemmTiling& tiling, const Product& product,
                                     const Capabilities& device);

}  // namespace weft::gpu
