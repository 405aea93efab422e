#include "cpu/formula.h"
#include "cpu/kernels/kernels.h"
#include "cpu/simd/packed.h"
#include "cpu/simd/products.h"
#include "ops/packed.h"

namespace weft::cpu {
namespace {

// A block of b, kBlockDepth × kBlockColumns, is packed to stay in the second cache. It serves up to
// kBlockRows rows of a, which are packed a band at a time.
constexpr std::int64_t kBlockDepth = 256;
constexpr std::int64_t kBlockColumns = 256;
constexpr std::int64_t kBlockRows = 96 * simd::kTileRows;
constexpr std::int64_t kBandRows = 8 * simd::kTileRows;

/// With this few rows in a, packing b costs more than reading it once for each.
constexpr std::int64_t kMostStreamedRows = 3;

/// The multiply-adds that are worth handing to a thread.
constexpr std::int64_t kLeastWork = 16 * kGrain;

/// The size of the fewest equal parts of at most about `limit`, as a multiple of `unit`.
std::int64_t even_part(std::int64_t total, std::int64_t limit, std::int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, limit)), unit);
}

std::optional<quant::Format> format_of(const graph::Op& op) {
  if (const auto* packed = op.as<ops::PackedMatmul>()) return packed->packing.format;
  return std::nullopt;
}

/// A quantised b is the transpose of its words: a column of either is one row of weights.
class Matmul {
 public:
  explicit Matmul(const Binding& binding)
      : format_(format_of(*binding.task.op)),
        a_(binding.input(0)),
        b_(binding.input(1)),
        epilogue_(*binding.task.epilogue, binding.memory),
        row_axis_(static_cast<int>(binding.task.inputs[0].shape.size()) - 2),
        rows_(a_.size(row_axis_)),
        depth_(a_.size(row_axis_ + 1)),
        columns_(binding.task.outputs[0].shape.back()),
        batches_(binding.task.epilogue->count / (rows_ * columns_)) {}

  void operator()(ThreadPool& pool) const {
    const bool streams = rows_ <= kMostStreamedRows && (format_ || simd::can_stream(right(0)));
    const auto multiply = a_.dtype() == DType::F64 ? &Matmul::multiply_f64
                          : streams                ? &Matmul::multiply_streamed
                                                   : &Matmul::multiply_tiled;
    const Size size = streams ? streamed_size(pool.threads()) : tiled_size(pool.threads());
    const std::int64_t down = ceil_div(rows_, size.rows);
    const std::int64_t across = ceil_div(columns_, size.columns);
    pool.parallel_for(batches_ * down * across, [&](std::int64_t i) {
      const std::int64_t batch = i / down / across;
      const Range rows = Range{0, rows_}.part(i % down, size.rows);
      const Range columns = Range{0, columns_}.part(i / down % across, size.columns);
      Formula::Evaluator epilogue(epilogue_);
      (this->*multiply)({matrix(a_, batch).with_rows(rows), right(batch).with_columns(columns),
                         (batch * rows_ + rows.begin) * columns_ + columns.begin, epilogue});
    });
  }

 private:
  struct Size {
    std::int64_t rows = 0;
    std::int64_t columns = 0;
  };

  /// The part of the result that one thread computes, and the index of its first element.
  struct Block {
    Matrix a;
    Matrix b;
    std::int64_t first = 0;
    Formula::Evaluator& epilogue;
  };

  [[nodiscard]] Matrix matrix(const Array& operand, std::int64_t batch) const {
    const std::int64_t first = batch * operand.size(row_axis_) * operand.size(row_axis_ + 1);
    return operand.matrix(first, row_axis_, row_axis_ + 1);
  }

  [[nodiscard]] Matrix right(std::int64_t batch) const {
    return format_ ? b_.matrix(0, 1, 0) : matrix(b_, batch);
  }

  [[nodiscard]] simd::PackedRows packed_rows(const Matrix& b) const {
    return {*format_, depth_, b.transposed()};
  }

  /// Some rows of b as panels. Quantised weights are decoded a panel at a time, in the first cache.
  void fill(const simd::Panels& panels, const Matrix& b, Range depth) const {
    if (!format_) return simd::pack(b.with_rows(depth), panels);
    const ScratchMatrix weights(panels.width, depth.size());
    Range{0, b.columns}.for_each_part(panels.width, [&](Range columns) {
      simd::decode(packed_rows(b).with_rows(columns), depth, weights);
      simd::pack(weights.with_rows({0, columns.size()}).transposed(),
                 panels.from(0, columns.begin));
    });
  }

  /// Blocks as large as the caches allow, then cut along their longer side until the threads share
  /// them evenly.
  [[nodiscard]] Size tiled_size(std::int64_t threads) const {
    std::int64_t down = ceil_div(rows_, kBlockRows);
    std::int64_t across = ceil_div(columns_, kBlockColumns);
    while (true) {
      const Size size{round_up(ceil_div(rows_, down), simd::kTileRows),
                      round_up(ceil_div(columns_, across), simd::tile_columns())};
      const std::int64_t blocks = batches_ * down * across;
      const bool balanced = blocks % threads == 0 || blocks >= 8 * threads;
      if (balanced || size.rows * size.columns * depth_ < 2 * kLeastWork) return size;
      ++(size.rows >= size.columns ? down : across);
    }
  }

  /// Wide blocks keep the streams through b long. Several rows share a block from the cache.
  [[nodiscard]] Size streamed_size(std::int64_t threads) const {
    const std::int64_t share = std::max(ceil_div(columns_, threads), ceil_div(4 * kGrain, depth_));
    const std::int64_t limit = rows_ == 1 || format_ ? 4096 : rows_per_grain(depth_ / 4);
    return {rows_, even_part(columns_, std::min(share, limit), 64)};
  }

  /// Passes finished sums, from row `first_row` of the block on, through the epilogue.
  void finish(const Block& block, std::int64_t first_row, const Matrix& sums) const {
    const std::int64_t first = block.first + first_row * columns_;
    if (sums.columns == columns_ && sums.row_stride == columns_) {
      return block.epilogue.run(Range::sized(first, sums.rows * columns_), sums.data);
    }
    for (std::int64_t row = 0; row < sums.rows; ++row) {
      block.epilogue.run(Range::sized(first + row * columns_, sums.columns), sums.at(row));
    }
  }

  void multiply_tiled(const Block& block) const {
    const int depth_unit = format_ ? format_->block_units * quant::kUnit : 1;
    const std::int64_t block_depth = even_part(depth_, kBlockDepth, depth_unit);
    // Sums that take one pass are finished at once, so every band can use the same memory.
    const bool one_pass = block_depth == depth_;
    const ScratchMatrix sums(one_pass ? kBandRows : block.a.rows, block.b.columns);
    const ScratchMatrix band(kBandRows, block_depth);
    Range{0, depth_}.for_each_part(block_depth, [&](Range depth) {
      const ScratchPanels panels(depth.size(), block.b.columns);
      fill(panels, block.b, depth);
      const auto update = depth.begin == 0 ? simd::Update::Assign : simd::Update::Add;
      Range{0, block.a.rows}.for_each_part(kBandRows, [&](Range rows) {
        const Matrix band_sums = sums.with_rows(one_pass ? Range{0, rows.size()} : rows);
        simd::multiply(band.load(block.a.with_rows(rows).with_columns(depth)), panels, band_sums,
                       update);
        if (depth.end == depth_) finish(block, rows.begin, band_sums);
      });
    });
  }

  void multiply_streamed(const Block& block) const {
    const ScratchMatrix a(rows_, depth_);
    const ScratchMatrix sums(rows_, block.b.columns);
    a.load(block.a);
    if (format_) {
      simd::multiply_packed(a, packed_rows(block.b), sums);
    } else {
      sums.clear();
      for (std::int64_t row = 0; row < rows_; ++row) {
        simd::multiply_vector(a.at<float>(row), block.b, sums.at<float>(row));
      }
    }
    finish(block, 0, sums);
  }

  /// f64 serves to check gradients, and need not be fast.
  void multiply_f64(const Block& block) const {
    const std::int64_t width = block.b.columns;
    const ScratchArray<double> sums(width);
    for (std::int64_t row = 0; row < block.a.rows; ++row) {
      std::fill_n(sums.data(), width, 0.0);
      for (std::int64_t k = 0; k < depth_; ++k) {
        const double factor = *block.a.at<double>(row, k);
        const double* b_row = block.b.at<double>(k);
        for (std::int64_t i = 0; i < width; ++i)
          sums[i] += factor * b_row[i * block.b.column_stride];
      }
      block.epilogue.run(Range::sized(block.first + row * columns_, width), sums.data());
    }
  }

  std::optional<quant::Format> format_;  ///< If b is quantised.
  Array a_;
  Array b_;
  Formula epilogue_;
  int row_axis_;
  std::int64_t rows_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t batches_;
};

}  // namespace

Job bind_matmul(const Binding& binding) { return Matmul(binding); }

}  // namespace weft::cpu
