#include "cpu/kernels/product.h"

namespace weft::cpu {
namespace {

// A block of b, kBlockDepth × its columns, is packed to stay in the second cache. It serves the
// block's rows of a, which are packed a band at a time.
constexpr std::int64_t kBlockDepth = 256;
constexpr Product::Size kBlockSize{96 * simd::kTileRows, 256};

/// With this few rows in a, packing b costs more than reading it once for each.
constexpr std::int64_t kMostStreamedRows = 3;

class Matmul {
 public:
  explicit Matmul(const Binding& binding)
      : product_(binding),
        a_(binding.input(0)),
        b_(binding.input(1)),
        row_axis_(static_cast<int>(binding.task.inputs[0].shape.size()) - 2) {}

  void operator()(ThreadPool& pool) const {
    const bool streams = product_.rows() <= kMostStreamedRows && simd::can_stream(matrix(b_, 0));
    const auto multiply = a_.dtype() == DType::F64 ? &multiply_f64
                          : streams                ? &multiply_streamed
                                                   : &multiply_tiled;
    // Several rows share a streamed block from the cache.
    const std::int64_t widest = product_.rows() == 1 ? 4096 : rows_per_grain(product_.depth() / 4);
    const Product::Size size = streams ? product_.streamed_size(widest, pool.threads())
                                       : product_.tiled_size(kBlockSize, pool.threads());
    product_.for_each_block(pool, size, [&](Product::Block& block) {
      multiply(matrix(a_, block.batch).with_rows(block.rows),
               matrix(b_, block.batch).with_columns(block.columns), block);
    });
  }

 private:
  [[nodiscard]] Matrix matrix(const Array& operand, std::int64_t batch) const {
    const std::int64_t first = batch * operand.size(row_axis_) * operand.size(row_axis_ + 1);
    return operand.matrix(first, row_axis_, row_axis_ + 1);
  }

  static void multiply_tiled(const Matrix& a, const Matrix& b, Product::Block& block) {
    const std::int64_t block_depth = even_part(a.columns, kBlockDepth, 1);
    // Sums that take one pass are finished at once, so every band can use the same memory.
    const bool one_pass = block_depth == a.columns;
    const ScratchMatrix sums(one_pass ? kBandRows : a.rows, b.columns);
    const ScratchMatrix band(kBandRows, block_depth);
    Range{0, a.columns}.for_each_part(block_depth, [&](Range depth) {
      const ScratchPanels panels(b.with_rows(depth));
      const auto update = depth.begin == 0 ? simd::Update::Assign : simd::Update::Add;
      Range{0, a.rows}.for_each_part(kBandRows, [&](Range rows) {
        const Matrix band_sums = sums.with_rows(one_pass ? Range{0, rows.size()} : rows);
        simd::multiply(band.load(a.with_rows(rows).with_columns(depth)), panels, band_sums, update);
        if (depth.end == a.columns) block.finish(rows.begin, band_sums);
      });
    });
  }

  static void multiply_streamed(const Matrix& a, const Matrix& b, Product::Block& block) {
    const ScratchMatrix room(a.rows, a.columns);
    const ScratchMatrix sums(a.rows, b.columns);
    const Matrix x = room.view(a);
    sums.clear();
    for (std::int64_t row = 0; row < a.rows; ++row) {
      simd::multiply_vector(x.at<float>(row), b, sums.at<float>(row));
    }
    block.finish(0, sums);
  }

  /// f64 serves to check gradients, and need not be fast.
  static void multiply_f64(const Matrix& a, const Matrix& b, Product::Block& block) {
    const ScratchArray<double> sums(b.columns);
    for (std::int64_t row = 0; row < a.rows; ++row) {
      std::fill_n(sums.data(), b.columns, 0.0);
      for (std::int64_t k = 0; k < a.columns; ++k) {
        const double factor = *a.at<double>(row, k);
        const double* b_row = b.at<double>(k);
        for (std::int64_t i = 0; i < b.columns; ++i) sums[i] += factor * b_row[i * b.column_stride];
      }
      block.finish(row, {reinterpret_cast<std::byte*>(sums.data()), DType::F64, 1, b.columns});
    }
  }

  Product product_;
  Array a_;
  Array b_;
  int row_axis_;
};

}  // namespace

Job bind_matmul(const Binding& binding) { return Matmul(binding); }

}  // namespace weft::cpu
