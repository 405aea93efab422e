#include <array>

#include "cpu/blas.h"
#include "cpu/kernels/product.h"

namespace weft::cpu {
namespace {

// A block of b, of kBlockElements, is packed to stay in the second cache. It serves up to
// kBlockRows rows of a, a band at a time.
constexpr std::int64_t kBlockDepth = 256;
constexpr std::int64_t kBlockElements = 256 * kBlockDepth;
constexpr std::int64_t kBlockRows = 96 * simd::kTileRows;

/// The multiply-adds from which a call to the BLAS pays, and the most sums that one call leaves.
constexpr std::int64_t kLeastBlasWork = 64 * kGrain;
constexpr std::int64_t kMostBlasSums = 1 << 23;

/// With few rows in a, packing b costs more than reading it where it lies. The rows can share the
/// reading of contiguous columns, and otherwise each reads all of b. A tiny b is packed in no time.
bool can_stream(std::int64_t rows, const Matrix& b) {
  const bool shares_reading = b.column_stride != 1 && b.rows * b.columns > 1024;
  return simd::can_stream(b) && rows <= (shares_reading ? 8 : 3);
}

void multiply_tiled(const Matrix& a, const Matrix& b, Product::Block& block) {
  const std::int64_t block_depth = even_part(a.columns, kBlockDepth, 1);
  const std::int64_t width = round_up(b.columns, simd::tile_columns());
  const Matrix destination = block.destination();
  const bool in_place = destination.data != nullptr && width == b.columns;
  // Sums that take one pass are finished at once, so every band can use the same memory.
  const bool reuses_band = !in_place && block_depth == a.columns;
  const ScratchArray<float> room(in_place ? 0 : (reuses_band ? kBandRows : a.rows) * width);
  const Matrix sums = in_place ? destination : Matrix::of(room.data(), a.rows, b.columns, width);
  const ScratchMatrix band(kBandRows, block_depth);
  const auto tiles = [&](std::int64_t rows) {
    return ceil_div(rows, simd::kTileRows) * (width / simd::tile_columns());
  };
  const auto following = [](Range part, std::int64_t size, std::int64_t end) {
    return Range{part.end, std::min(part.end + size, end)};
  };

  Range{0, a.columns}.for_each_part(block_depth, [&](Range depth) {
    const ScratchPanels panels(b.with_rows(depth));
    const auto update = depth.begin == 0 ? simd::Update::Assign : simd::Update::Add;
    const Range next_depth = following(depth, block_depth, a.columns);
    std::array ahead{Lookahead(b.with_rows(next_depth), tiles(a.rows)), Lookahead()};
    Range{0, a.rows}.for_each_part(kBandRows, [&](Range rows) {
      const Matrix next_band =
          rows.end < a.rows
              ? a.with_rows(following(rows, kBandRows, a.rows)).with_columns(depth)
              : a.with_rows({0, std::min(kBandRows, a.rows)}).with_columns(next_depth);
      ahead[1] = Lookahead(next_band, tiles(rows.size()));
      const Matrix band_sums = sums.with_rows(reuses_band ? Range{0, rows.size()} : rows);
      simd::multiply(band.view(a.with_rows(rows).with_columns(depth)), panels, band_sums, update,
                     ahead);
      if (depth.end == a.columns && !in_place) block.finish(rows.begin, band_sums);
    });
  });
}

void multiply_streamed(const Matrix& a, const Matrix& b, Product::Block& block) {
  const ScratchMatrix room(a.rows, a.columns);
  const ScratchMatrix sums(a.rows, b.columns);
  const Matrix x = room.view(a);
  sums.clear();
  simd::multiply_vectors(x, b, sums);
  block.finish(0, sums);
}

/// f64 serves to check gradients, and need not be fast.
void multiply_f64(const Matrix& a, const Matrix& b, Product::Block& block) {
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

class Matmul {
 public:
  explicit Matmul(const Binding& binding)
      : product_(binding),
        a_(binding.input(0)),
        b_(binding.input(1)),
        row_axis_(static_cast<int>(binding.task.inputs[0].shape.size()) - 2) {}

  void operator()(ThreadPool& pool) const {
    const std::int64_t rows = product_.rows();
    const std::int64_t depth = product_.depth();
    const bool streams = can_stream(rows, matrix(b_, 0));
    if (!streams && rows * depth * product_.columns() >= kLeastBlasWork &&
        blas::takes(matrix(a_, 0)) && blas::takes(matrix(b_, 0))) {
      return multiply_by_blas(pool);
    }
    const auto multiply = a_.dtype() == DType::F64 ? multiply_f64
                          : streams                ? multiply_streamed
                                                   : multiply_tiled;
    // Several rows share a streamed block from the cache.
    const std::int64_t widest_streamed =
        rows == 1 || matrix(b_, 0).column_stride != 1 ? 4096 : rows_per_grain(depth / 4);
    const std::int64_t widest_tiled =
        kBlockElements / std::clamp(depth, kBlockDepth / 2, kBlockDepth);
    const Product::Size size =
        streams ? product_.streamed_size(widest_streamed, pool.threads())
                : product_.tiled_size({kBlockRows, widest_tiled}, pool.threads());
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

  void multiply_by_blas(ThreadPool& pool) const {
    const std::int64_t columns = product_.columns();
    for (std::int64_t batch = 0; batch < product_.batches(); ++batch) {
      const Matrix a = matrix(a_, batch);
      const Matrix b = matrix(b_, batch);
      if (const Matrix destination = product_.destination(batch); destination.data != nullptr) {
        blas::multiply(a, b, destination);
        continue;
      }
      Range{0, a.rows}.for_each_part(ceil_div(kMostBlasSums, columns), [&](Range rows) {
        const ScratchArray<float> sums(rows.size() * columns);
        blas::multiply(a.with_rows(rows), b,
                       Matrix::of(sums.data(), rows.size(), columns, columns));
        product_.finish(pool, Range::sized(batch * a.rows + rows.begin, rows.size()), sums.data());
      });
    }
  }

  Product product_;
  Array a_;
  Array b_;
  int row_axis_;
};

}  // namespace

void multiply_block(const Matrix& a, const Matrix& b, Product::Block& block) {
  (can_stream(a.rows, b) ? multiply_streamed : multiply_tiled)(a, b, block);
}

Job bind_matmul(const Binding& binding) { return Matmul(binding); }

}  // namespace weft::cpu
