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

void multiply_streamed(const Matrix& rows, const simd::PackedRows& packed, Product::Block& block) {
  const ScratchMatrix room(rows.rows, rows.columns);
  const ScratchMatrix sums(rows.rows, block.columns.size());
  const Matrix x = room.view(rows);
  const simd::ContiguousRows weights(packed);
  if (x.rows == 1 && simd::multiplies_in_bytes(weights)) {
    simd::multiply_in_bytes(x.at<float>(0), weights, sums.at<float>(0));
  } else {
    simd::multiply_streamed(x, weights, sums);
  }
  block.finish(0, sums);
}

/// Scratch memory for the rows of x, rounded for weights of some format.
class ScratchRoundedRows : public simd::RoundedRows {
 public:
  ScratchRoundedRows(const Matrix& x, const quant::Format& format)
      : x_(x),
        format_(format),
        strips_(ceil_div(x.rows, simd::kTileRows) * (x.columns / kUnit)),
        sums_(x.rows, x.columns / kUnit * groups_per_unit(format)) {
    static_cast<RoundedRows&>(*this) = {strips_.data(), x.columns / kUnit, sums_};
  }

  void fill(Range rows) const {
    const ScratchMatrix room(rows.size(), x_.columns);
    simd::round_rows(room.view(x_.with_rows(rows)), format_, with_rows(rows));
  }

 private:
  Matrix x_;
  quant::Format format_;
  ScratchArray<simd::RoundedUnit> strips_;
  ScratchMatrix sums_;
};

void multiply_tiled(const simd::RoundedRows& x, const simd::PackedRows& packed,
                    Product::Block& block) {
  const simd::ContiguousRows weights(packed);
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

}  // namespace

void multiply_block(const Matrix& x, const simd::PackedRows& weights, Product::Block& block) {
  if (x.rows <= kMostStreamedRows) return multiply_streamed(x, weights, block);
  const ScratchRoundedRows rounded(x, weights.format);
  rounded.fill({0, x.rows});
  multiply_tiled(rounded, weights, block);
}

Job bind_packed_matmul(const Binding& binding) {
  return [product = Product(binding), x = binding.input(0).matrix(0, 0, 1),
          weights = rows_of(binding.op<ops::PackedMatmul>().packing, binding.input(1))](
             ThreadPool& pool) {
    if (x.rows <= kMostStreamedRows) {
      // Rows whose entries are looked up should then still be in the cache.
      const std::int64_t most_columns =
          weights.format.codebook == quant::Codebook::None ? 4096 : 64;
      return product.for_each_block(pool, product.streamed_size(most_columns, pool.threads()),
                                    [&](Product::Block& block) {
                                      multiply_streamed(x, weights.with_rows(block.columns), block);
                                    });
    }
    const ScratchRoundedRows rounded(x, weights.format);
    parallel_parts(pool, x.rows, round_up(rows_per_grain(x.columns), simd::kTileRows),
                   [&](Range rows) { rounded.fill(rows); });
    product.for_each_block(
        pool, product.tiled_size(kBlockSize, pool.threads()), [&](Product::Block& block) {
          multiply_tiled(rounded.with_rows(block.rows), weights.with_rows(block.columns), block);
        });
  };
}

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
