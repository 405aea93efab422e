#include "ops/experts.h"

#include <algorithm>

#include "cpu/kernels/product.h"

namespace weft::cpu {
namespace {

using Kind = ops::ExpertProduct::Kind;

/// Threads take one expert's pairs and some columns at a time.
class ExpertProduct {
 public:
  explicit ExpertProduct(const Binding& binding)
      : op_(binding.op<ops::ExpertProduct>()),
        product_(binding),
        x_(binding.input(0).matrix(0, 0, 1)),
        weights_(binding.input(1)),
        selection_(binding.input(2)) {}

  void operator()(ThreadPool& pool) const {
    const std::int64_t groups = selection_.size(0) - (op_.kind == Kind::Gathered ? 0 : 1);
    // A lone pair streams its weights, which goes fastest in long runs. Quantised weights that are
    // read by rows are decoded in whole rows.
    std::int64_t parts = ceil_div<std::int64_t>(product_.columns(), 256);
    if (op_.kind == Kind::Gathered) parts = ceil_div<std::int64_t>(pool.threads(), groups);
    if (op_.kind == Kind::InputGradient && op_.packing) parts = 1;
    const std::int64_t width = round_up(ceil_div(product_.columns(), parts), simd::tile_columns());
    parts = ceil_div(product_.columns(), width);
    pool.parallel_for(groups * parts, [&](std::int64_t i) {
      multiply(i / parts, Range{0, product_.columns()}.part(i % parts, width));
    });
  }

 private:
  /// The selection is device data that nobody has checked, so it is kept within bounds.
  [[nodiscard]] std::int64_t selected(std::int64_t index, std::int64_t most) const {
    return std::clamp<std::int64_t>(selection_.element<std::int32_t>(index), 0, most);
  }

  void multiply(std::int64_t group, Range columns) const {
    if (op_.kind == Kind::Gathered) {
      Product::Block block(product_, 0, Range::sized(group, 1), columns);
      const std::int64_t row = group / (product_.rows() / x_.rows);
      return apply(selected(group, weights_.size(0) - 1), x_.with_rows(Range::sized(row, 1)),
                   block);
    }
    const std::int64_t begin = selected(group, x_.rows);
    const Range pairs{begin, std::max(selected(group + 1, x_.rows), begin)};
    if (op_.kind == Kind::WeightGradient) return sum_outer_products(group, pairs, columns);
    if (pairs.size() == 0) return;
    Product::Block block(product_, 0, pairs, columns);
    apply(group, x_.with_rows(pairs), block);
  }

  void apply(std::int64_t expert, const Matrix& x, Product::Block& block) const {
    const Matrix own = weights_.matrix(expert * weights_.size(1) * weights_.size(2), 1, 2);
    const bool by_rows = op_.kind == Kind::InputGradient;
    if (!op_.packing) {
      return multiply_block(x, (by_rows ? own : own.transposed()).with_columns(block.columns),
                            block);
    }
    const simd::PackedRows rows{op_.packing->format, op_.packing->width, own};
    if (!by_rows) return multiply_block(x, rows.with_rows(block.columns), block);
    const ScratchMatrix decoded(own.rows, rows.width);
    simd::decode(simd::ContiguousRows(rows), decoded);
    multiply_block(x, decoded, block);
  }

  void sum_outer_products(std::int64_t expert, Range pairs, Range columns) const {
    Product::Block block(product_, expert, {0, product_.rows()}, columns);
    if (pairs.size() > 0) {
      const Matrix inputs = weights_.matrix(0, 0, 1).with_rows(pairs).with_columns(columns);
      return multiply_block(x_.with_rows(pairs).transposed(), inputs, block);
    }
    const ScratchMatrix zeros(product_.rows(), columns.size());
    zeros.clear();
    block.finish(0, zeros);
  }

  ops::ExpertProduct op_;
  Product product_;
  Matrix x_;
  Array weights_;  ///< For their gradient, the product's inputs instead.
  Array selection_;
};

}  // namespace

Job bind_expert_product(const Binding& binding) { return ExpertProduct(binding); }

}  // namespace weft::cpu
