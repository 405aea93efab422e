#include "cpu/kernels/product.h"

namespace weft::cpu {
namespace {

/// The multiply-adds that are worth handing to a thread.
constexpr std::int64_t kLeastWork = 16 * kGrain;

}  // namespace

Product::Product(const Binding& binding)
    : Product(*binding.task.epilogue, binding.memory,
              {binding.task.outputs[0].shape.end()[-2], binding.task.outputs[0].shape.back()},
              binding.task.inputs[0].shape.back()) {}

Product::Product(const compiler::Formula& epilogue, Memory memory, Size size, std::int64_t depth)
    : epilogue_(epilogue, memory),
      rows_(size.rows),
      depth_(depth),
      columns_(size.columns),
      batches_(epilogue.count / (rows_ * columns_)) {}

Matrix Product::destination(std::int64_t batch) const {
  float* const all = epilogue_.plain_destination();
  return Matrix::of(all ? all + batch * rows_ * columns_ : nullptr, rows_, columns_, columns_);
}

void Product::finish(ThreadPool& pool, Range rows, const float* sums) const {
  parallel_parts(pool, rows.size() * columns_, kGrain, [&](Range part) {
    Formula::Evaluator(epilogue_).run(Range::sized(rows.begin * columns_ + part.begin, part.size()),
                                      sums + part.begin);
  });
}

Product::Size Product::tiled_size(Size limit, std::int64_t threads) const {
  std::int64_t down = ceil_div(rows_, limit.rows);
  std::int64_t across = ceil_div(columns_, limit.columns);
  while (true) {
    const Size size{round_up(ceil_div(rows_, down), simd::kTileRows),
                    round_up(ceil_div(columns_, across), simd::tile_columns())};
    const std::int64_t blocks = batches_ * down * across;
    const bool balanced = blocks % threads == 0 || blocks >= 8 * threads;
    const bool is_tile = size.rows == simd::kTileRows && size.columns == simd::tile_columns();
    if (balanced || is_tile || size.rows * size.columns * depth_ < 2 * kLeastWork) return size;
    const bool cuts_rows = size.rows >= size.columns || size.columns == simd::tile_columns();
    ++(cuts_rows ? down : across);
  }
}

Product::Size Product::streamed_size(std::int64_t most_columns, std::int64_t threads) const {
  const std::int64_t blocks = round_up(ceil_div(columns_, most_columns), threads);
  const std::int64_t share = std::max(ceil_div(columns_, blocks), ceil_div(4 * kGrain, depth_));
  return {rows_, round_up(share, 16)};
}

Product::Block::Block(const Product& product, Size size, std::int64_t index)
    : product_(product), epilogue_(product.epilogue_) {
  const std::int64_t down = ceil_div(product.rows_, size.rows);
  const std::int64_t across = ceil_div(product.columns_, size.columns);
  batch = index / down / across;
  rows = Range{0, product.rows_}.part(index % down, size.rows);
  columns = Range{0, product.columns_}.part(index / down % across, size.columns);
}

Product::Block::Block(const Product& product, std::int64_t batch, Range rows, Range columns)
    : batch(batch), rows(rows), columns(columns), product_(product), epilogue_(product.epilogue_) {}

Matrix Product::Block::destination() const {
  const Matrix all = product_.destination(batch);
  return all.data ? all.with_rows(rows).with_columns(columns) : all;
}

void Product::Block::finish(std::int64_t first_row, const Matrix& sums) {
  const std::int64_t width = product_.columns_;
  const std::int64_t first =
      (batch * product_.rows_ + rows.begin + first_row) * width + columns.begin;
  if (sums.columns == width && sums.row_stride == width) {
    return epilogue_.run(Range::sized(first, sums.rows * width), sums.data);
  }
  for (std::int64_t row = 0; row < sums.rows; ++row) {
    epilogue_.run(Range::sized(first + row * width, sums.columns), sums.at(row));
  }
}

}  // namespace weft::cpu
