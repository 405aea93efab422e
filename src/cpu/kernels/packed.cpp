#include "ops/packed.h"

#include "cpu/kernels/product.h"
#include "cpu/simd/byte_products.h"
#include "cpu/simd/packed_products.h"

namespace weft::cpu {
namespace {

using quant::kUnit;

/// Up to this many rows of x, decoding the weights for every four costs less than making panels.
constexpr std::int64_t kMostStreamedRows = 10;

/// The panels of a block, of two bytes to a weight, stay in the second cache.
constexpr Product::Size kBlockSize{96 * simd::kTileRows, 256};
constexpr std::int64_t kBlockUnits = 18;

simd::PackedRows rows_of(const ops::Packing& packing, const Array& words) {
  return {packing.format, packing.width, words.matrix(0, 0, 1)};
}

class PackedMatmul {
 public:
  explicit PackedMatmul(const Binding& binding)
      : product_(binding),
        x_(binding.input(0).matrix(0, 0, 1)),
        weights_(rows_of(binding.op<ops::PackedMatmul>().packing, binding.input(1))) {}

  void operator()(ThreadPool& pool) const {
    x_.rows <= kMostStreamedRows ? multiply_streamed(pool) : multiply_tiled(pool);
  }

 private:
  void multiply_streamed(ThreadPool& pool) const {
    const Product::Size size = product_.streamed_size(4096, pool.threads());
    product_.for_each_block(pool, size, [&](Product::Block& block) {
      const ScratchMatrix x(x_.rows, x_.columns);
      const ScratchMatrix sums(x_.rows, block.columns.size());
      const simd::ContiguousRows weights(weights_.with_rows(block.columns));
      if (x_.rows == 1 && simd::multiplies_in_bytes(weights)) {
        simd::multiply_in_bytes(x.view(x_).at<float>(0), weights, sums.at<float>(0));
      } else {
        simd::multiply_streamed(x.view(x_), weights, sums);
      }
      block.finish(0, sums);
    });
  }

  void multiply_tiled(ThreadPool& pool) const {
    const std::int64_t units = x_.columns / kUnit;
    const ScratchArray<simd::RoundedUnit> strips(ceil_div(x_.rows, simd::kTileRows) * units);
    const ScratchMatrix group_sums(x_.rows, units * groups_per_unit(weights_.format));
    const simd::RoundedRows x{strips.data(), units, group_sums};
    const std::int64_t grain = round_up(rows_per_grain(x_.columns), simd::kTileRows);
    parallel_parts(pool, x_.rows, grain, [&](Range rows) {
      const ScratchMatrix room(rows.size(), x_.columns);
      simd::round_rows(room.view(x_.with_rows(rows)), weights_.format, x.with_rows(rows));
    });
    product_.for_each_block(pool, product_.tiled_size(kBlockSize, pool.threads()),
                            [&](Product::Block& block) { multiply_block(x, block); });
  }

  void multiply_block(const simd::RoundedRows& all, Product::Block& block) const {
    const simd::RoundedRows x = all.with_rows(block.rows);
    const simd::ContiguousRows weights(weights_.with_rows(block.columns));
    const std::int64_t block_units = even_part(x.units, kBlockUnits, weights.format.block_units);
    // Sums that take one pass are finished at once, so every band can use the same memory.
    const bool one_pass = block_units == x.units;
    const ScratchMatrix sums(one_pass ? kBandRows : round_up(block.rows.size(), simd::kTileRows),
                             block.columns.size());
    Range{0, x.units}.for_each_part(block_units, [&](Range units) {
      const simd::LevelPanels panels(weights, units);
      const auto update = units.begin == 0 ? simd::Update::Assign : simd::Update::Add;
      Range{0, block.rows.size()}.for_each_part(kBandRows, [&](Range rows) {
        const Matrix band = sums.with_rows(one_pass ? Range{0, rows.size()} : rows);
        simd::multiply_tiled(x.with_rows(rows), panels, band, update);
        if (units.end == x.units) block.finish(rows.begin, band);
      });
    });
  }

  Product product_;
  Matrix x_;
  simd::PackedRows weights_;
};

}  // namespace

Job bind_packed_matmul(const Binding& binding) { return PackedMatmul(binding); }

Job bind_unpack(const Binding& binding) {
  return [all = rows_of(binding.op<ops::Unpack>().packing, binding.input(0)),
          output = binding.output(0).matrix(0, 0, 1)](ThreadPool& pool) {
    parallel_parts(pool, all.words.rows, rows_per_grain(all.width), [&](Range rows) {
      const ScratchMatrix weights(rows.size(), all.width);
      simd::decode(simd::ContiguousRows(all.with_rows(rows)), weights);
      store(weights, output.with_rows(rows));
    });
  };
}

}  // namespace weft::cpu
