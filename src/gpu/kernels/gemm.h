#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gpu/kernels/lowering.h"
#include "ops/packed.h"

// A GEMM has three layers. The global one (gemm.cpp) places a workgroup on a block of the result
// and a range of k. Stages (stage.h) bring tiles of the operands to shared memory. A block
// multiplier keeps the sums in registers, and uses either plain multiply-adds or a matrix unit.

namespace weft::gpu {

/// [batch, m, k] by [batch, k, n].
struct Product {
  explicit Product(const Task& task);

  [[nodiscard]] double flops() const;
  /// The sizes, and each operand's type and layout.
  [[nodiscard]] std::string describe() const;

  View a, b;
  const ops::Packing* packing;  ///< If there is one, b is [n, words] or [k, words].
  bool packed_along_n;          ///< Whether it is the second, as in a gradient.
  int batch_axes;
  std::int64_t batch, m, n, k;
  /// If they exist, the rows of a and the columns of b have been divided by these.
  View a_units{}, b_units{};
};

struct GemmTiling {
  int m, n, k;         ///< A workgroup's block, and its step along k.
  int part_m, part_n;  ///< The part of the block that one thread or one subgroup holds.
  int buffers = 1;
  int splits = 1;  ///< Workgroups that share a block, each with a range of k.
  bool matrix_unit = false;

  [[nodiscard]] int parts() const { return (m / part_m) * (n / part_n); }
  [[nodiscard]] std::string describe() const;
};

/// The tilings worth timing, with the best guess first.
[[nodiscard]] std::vector<GemmTiling> gemm_tilings(const Product& product,
                                                   const Capabilities& device);

/// A workgroup's work. Both operands have k as their first axis, unless b is packed.
struct GemmBlock {
  Operand a, b;
  const ops::Packing* packing;
  bool packed_along_n;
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

}  // namespace weft::gpu
