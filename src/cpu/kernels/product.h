#pragma once

#include <cstdint>

#include "cpu/formula.h"
#include "cpu/kernels/kernels.h"
#include "cpu/simd/packed.h"
#include "cpu/simd/products.h"

// What the kernels for products share: cutting the result into blocks for threads, and passing
// finished sums through the epilogue.

namespace weft::cpu {

/// A block is finished in bands of this many rows, while their sums are still cached.
inline constexpr std::int64_t kBandRows = 8 * simd::kTileRows;

/// The size of the fewest equal parts of at most about `limit`, as a multiple of `unit`.
[[nodiscard]] inline std::int64_t even_part(std::int64_t total, std::int64_t limit,
                                            std::int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, limit)), unit);
}

/// The result of a product: `batches` matrices of `rows` × `columns` sums of `depth` terms.
class Product {
 public:
  struct Size {
    std::int64_t rows = 0;
    std::int64_t columns = 0;
  };

  /// That of a task whose operands are matrices.
  explicit Product(const Binding& binding);
  Product(const compiler::Formula& epilogue, Memory memory, Size size, std::int64_t depth);

  /// The part of the result that one thread computes at once.
  class Block {
   public:
    Block(const Product& product, Size size, std::int64_t index);
    Block(const Product& product, std::int64_t batch, Range rows, Range columns);

    /// Its part of `Product::destination`.
    [[nodiscard]] Matrix destination() const;

    /// Passes finished sums, from the block's row `first_row` on, through the epilogue.
    void finish(std::int64_t first_row, const Matrix& sums);

    std::int64_t batch = 0;
    Range rows;
    Range columns;

   private:
    const Product& product_;
    Formula::Evaluator epilogue_;
  };

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t columns() const { return columns_; }
  [[nodiscard]] std::int64_t depth() const { return depth_; }
  [[nodiscard]] std::int64_t batches() const { return batches_; }
  /// One matrix of the result, if sums need no epilogue and can be left there. Else it has no data.
  [[nodiscard]] Matrix destination(std::int64_t batch) const;
  /// Passes the contiguous f32 sums of some whole rows, counted over all batches, through the
  /// epilogue.
  void finish(ThreadPool& pool, Range rows, const float* sums) const;

  /// Blocks of whole tiles, up to `limit`, that the threads share evenly.
  [[nodiscard]] Size tiled_size(Size limit, std::int64_t threads) const;
  /// Blocks of all rows. They are wide, which keeps the streams through the right operand long.
  [[nodiscard]] Size streamed_size(std::int64_t most_columns, std::int64_t threads) const;

  template <class Body>
  void for_each_block(ThreadPool& pool, Size size, const Body& body) const {
    const std::int64_t blocks = ceil_div(rows_, size.rows) * ceil_div(columns_, size.columns);
    pool.parallel_for(batches_ * blocks, [&](std::int64_t i) {
      Block block(*this, size, i);
      body(block);
    });
  }

 private:
  Formula epilogue_;
  std::int64_t rows_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t batches_;
};

/// Computes and finishes a block on this thread, from its rows of a and its columns of b.
void multiply_block(const Matrix& a, const Matrix& b, Product::Block& block);
/// The same for quantised weights, which have a row for each of its columns.
void multiply_block(const Matrix& x, const simd::PackedRows& weights, Product::Block& block);

}  // namespace weft::cpu
