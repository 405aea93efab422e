#include <algorithm>
#include <optional>

#include "gpu/kernels/gemm.h"

namespace weft::gpu {
namespace {

/// Where the driver does not tell, the splits of k are tried for a middling and for a large GPU.
constexpr std::array kGuessedUnits{48, 132};

/// How many times the best estimate a tiling's may be.
constexpr double kWorthTiming = 1.4;

bool is_small(const Product& product) {
  return std::min(product.m, product.n) < 64 || product.flops() < 0x1p26;
}

std::vector<GemmTiling> register_tilings(const Product& product) {
  if (is_small(product)) return {{32, 32, product.packing ? quant::kUnit : 8, 4, 4}};
  if (product.packing) return {{128, 64, quant::kUnit, 8, 8}, {64, 32, quant::kUnit, 8, 4}};
  return {{128, 64, 16, 8, 8}, {128, 128, 16, 8, 8, 2}, {64, 64, 16, 8, 8}};
}

/// Sizes count the unit's own tiles, so a smaller unit gets smaller blocks.
std::vector<GemmTiling> matrix_tilings(const Product& product, const MatrixShape& shape) {
  std::vector<GemmTiling> tilings{
      {8, 8, 2, 4, 4}, {8, 8, 4, 2, 4}, {8, 16, 2, 4, 4}, {4, 4, 4, 2, 2}};
  if (product.packing)
    tilings = {{8, 8, 2, 4, 4}, {8, 8, 4, 4, 4}, {16, 4, 4, 4, 4}, {4, 4, 4, 2, 2}};
  if (is_small(product)) tilings = {{2, 2, 2, 1, 1}};
  for (GemmTiling& tiling : tilings) {
    tiling.m *= shape.m;
    tiling.part_m *= shape.m;
    tiling.n = round_up(tiling.n * shape.n, product.packed_along_n ? quant::kUnit : 1);
    tiling.part_n *= shape.n;
    tiling.k = round_up(tiling.k * shape.k, product.packing ? quant::kUnit : 1);
    tiling.matrix_unit = true;
  }
  return tilings;
}

/// The time of a tiling in arbitrary units: the GPU runs waves of workgroups, each of which pays
/// for its start and its end, and splitting k adds a pass over the partial sums.
double estimate(const Product& product, const GemmTiling& tiling, int units) {
  const double area = tiling.m * tiling.n;
  const std::int64_t resident =
      std::int64_t{units} * std::clamp(32768 / (tiling.m * tiling.n), 1, 6);
  const std::int64_t groups = product.batch * ceil_div<std::int64_t>(product.m, tiling.m) *
                              ceil_div<std::int64_t>(product.n, tiling.n) * tiling.splits;
  // A lone wave that does not fill the units ends sooner.
  const std::int64_t occupied =
      groups < resident ? round_up<std::int64_t>(groups, units) : round_up(groups, resident);
  const double depth = static_cast<double>(product.k) / tiling.splits;
  const double overhead = tiling.matrix_unit ? 128 : 24;
  const double loading = 1 + (32.0 * (tiling.m + tiling.n) / area);
  const double work = static_cast<double>(occupied) * area * loading * (depth + overhead);
  if (tiling.splits == 1) return work;
  return work + (overhead * ((3 * static_cast<double>(groups) * area) + (units * 32768.0)));
}

GemmTiling with_best_splits(const Product& product, GemmTiling tiling, int units) {
  constexpr int kMostSplits = 64;
  GemmTiling best = tiling;
  const std::int64_t steps = ceil_div<std::int64_t>(product.k, tiling.k);
  for (tiling.splits = 2; tiling.splits <= std::min<std::int64_t>(kMostSplits, product.k / 256);
       ++tiling.splits) {
    const bool leaves_one_idle =
        ceil_div(steps, ceil_div<std::int64_t>(steps, tiling.splits)) < tiling.splits;
    if (!leaves_one_idle && estimate(product, tiling, units) < estimate(product, best, units)) {
      best = tiling;
    }
  }
  return best;
}

/// A few rows by a large matrix, as in a decode step of a batch, are bound by reading that matrix.
/// So one block has all rows, which reads each weight once, and steps along k by whole cache lines.
/// It has few columns, and k is split until every unit has loads in flight. Timing could not choose
/// better, since it finds the weights in the cache.
std::optional<GemmTiling> few_rows_tiling(const Product& product,
                                          const std::optional<MatrixShape>& shape, int units) {
  constexpr std::int64_t kLeastSide = 512;
  if (product.batch > 1 || product.m > (shape ? 2 * shape->m : 32) || product.packed_along_n ||
      std::min(product.n, product.k) < kLeastSide) {
    return std::nullopt;
  }
  GemmTiling tiling{32, 32, 32, 4, 4};
  if (shape) {
    const int rows = round_up(static_cast<int>(product.m), shape->m);
    tiling = {rows, 4 * shape->n, 8 * shape->k, rows, shape->n};
    tiling.matrix_unit = true;
  }
  // A unit holds more of the smaller workgroups.
  const std::int64_t wanted = std::int64_t{units} * (shape ? 2 : 8);
  const std::int64_t blocks = ceil_div<std::int64_t>(product.n, tiling.n);
  if (4 * blocks >= 3 * wanted) return tiling;
  const std::int64_t steps = ceil_div<std::int64_t>(product.k, tiling.k);
  const std::int64_t steps_each =
      std::max<std::int64_t>(ceil_div(steps, ceil_div(wanted, blocks)), 256 / tiling.k);
  tiling.splits = static_cast<int>(ceil_div(steps, steps_each));
  return tiling;
}

}  // namespace

std::string GemmTiling::describe() const {
  return concat(matrix_unit ? "matrix " : "", m, "×", n, "×", k, " parts ", part_m, "×", part_n,
                " buffers ", buffers, " splits ", splits);
}

std::vector<GemmTiling> gemm_tilings(const Product& product, const Capabilities& device) {
  const bool halves = is_half(product.a.dtype) &&
                      (product.packing != nullptr || product.b.dtype == product.a.dtype);
  const std::optional<MatrixShape> shape = halves ? tile_shape(device) : std::nullopt;
  std::vector<int> unit_counts(kGuessedUnits.begin(), kGuessedUnits.end());
  if (device.compute_units > 0) unit_counts = {device.compute_units};

  const auto fits = [&](const GemmTiling& tiling) {
    const int bytes =
        shape ? matrix_gemm_bytes(tiling, product, *shape) : register_gemm_bytes(tiling);
    const int threads = tiling.parts() * (shape ? device.subgroup_size : 1);
    return bytes <= device.shared_bytes && threads <= device.threads;
  };
  const std::optional<GemmTiling> few_rows = few_rows_tiling(product, shape, unit_counts.back());
  if (few_rows && fits(*few_rows)) return {*few_rows};

  std::vector<GemmTiling> tilings;
  for (const GemmTiling& base :
       shape ? matrix_tilings(product, *shape) : register_tilings(product)) {
    if (!fits(base)) continue;
    for (const int units : unit_counts) {
      const GemmTiling tiling = with_best_splits(product, base, units);
      if (tilings.empty() || tilings.back().describe() != tiling.describe())
        tilings.push_back(tiling);
    }
  }
  std::stable_sort(tilings.begin(), tilings.end(), [&](const GemmTiling& a, const GemmTiling& b) {
    return estimate(product, a, unit_counts[0]) < estimate(product, b, unit_counts[0]);
  });
  // Timing a tiling means compiling it, which the hopeless ones are not worth.
  const double best = estimate(product, tilings.at(0), unit_counts[0]);
  std::erase_if(tilings, [&](const GemmTiling& tiling) {
    return unit_counts.size() == 1 &&
           estimate(product, tiling, unit_counts[0]) > kWorthTiming * best;
  });
  return tilings;
}

}  // namespace weft::gpu
