#include <algorithm>
#include <iterator>
#include <optional>

#include "gpu/kernels/gemm.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// Where the driver does not tell, the splits of k are tried for a middling and for a large GPU.
constexpr std::array kGuessedUnits{48, 132};

/// How many times the best estimate a tiling's may be.
constexpr double kWorthTiming = 1.4;

bool is_small(const Product& product) {
  return std::min(product.m, product.n) < 64 || product.flops() < 0x1p26;
}

std::vector<GemmTiling> float_tilings(const Product& product) {
  if (is_small(product))
    return {{32, 32, product.packing || product.k >= 512 ? quant::kUnit : 8, 4, 4}};
  if (product.packing) {
    return {{128, 64, quant::kUnit, 8, 8}, {64, 32, quant::kUnit, 8, 4}};
  }
  return {{128, 64, 16, 8, 8}, {128, 128, 16, 8, 8, 2}, {64, 64, 16, 8, 8}, {64, 64, 16, 8, 4}};
}

/// For bytes and short sums in registers. A step of 32 stands for one group or unit.
std::vector<GemmTiling> rounded_tilings(const Product& product, Method method) {
  std::vector<GemmTiling> tilings{{64, 64, 64, 8, 4}, {128, 128, 64, 8, 8}};
  if (method == Method::Bytes)
    tilings = {{64, 64, 64, 8, 4}, {128, 128, 128, 8, 8}, {128, 64, 64, 8, 8}};
  if (product.m <= 32) tilings = {{product.m <= 16 ? 16 : 32, 64, 64, product.m <= 16 ? 2 : 4, 4}};
  for (GemmTiling& tiling : tilings) {
    tiling.k = std::max(tiling.k, left_rounding(product, method).group);
  }
  return tilings;
}

/// Sizes count the unit's own tiles, so a smaller unit gets smaller blocks.
std::vector<GemmTiling> matrix_tilings(const Product& product, Method method,
                                       const Capabilities& device) {
  const MatrixShape shape = *tile_shape(device, method);
  std::vector<GemmTiling> tilings{
      {8, 8, 2, 4, 4}, {8, 8, 4, 4, 4}, {8, 8, 4, 2, 4}, {8, 16, 2, 4, 4}, {4, 4, 4, 2, 2}};
  int least_depth = 1;
  if (product.packing) {
    tilings = {{8, 8, 2, 4, 4}, {8, 8, 4, 4, 4}, {16, 4, 4, 4, 4}, {4, 4, 4, 2, 2}};
    if (device.registers < kAmpleRegisters) tilings.push_back({8, 8, 2, 4, 2});
    least_depth = quant::kUnit;
  }
  // Convolutions often have few channels and very many windows.
  if (product.patches && product.n <= 4 * shape.n)
    tilings = {{16, 4, 2, 4, 4}, {8, 4, 4, 4, 2}, {8, 4, 2, 4, 4}, {4, 4, 4, 2, 2}};
  if (product.patches && product.m <= 4 * shape.m)
    tilings = {{4, 16, 2, 4, 4}, {4, 8, 4, 2, 4}, {4, 4, 4, 2, 2}};
  if (needs_leeway(method)) {
    tilings = {{8, 8, 4, 4, 2}, {4, 4, 2, 2, 2}};
    least_depth = std::max(quant::kUnit, left_rounding(product, method).group);
  }
  if (is_small(product)) tilings = {{2, 2, 2, 1, 1}};
  for (GemmTiling& tiling : tilings) {
    tiling.m *= shape.m;
    tiling.part_m *= shape.m;
    tiling.n = round_up(tiling.n * shape.n, product.packed_along_n ? quant::kUnit : 1);
    tiling.part_n *= shape.n;
    tiling.k = round_up(tiling.k * shape.k, least_depth);
  }
  return tilings;
}

/// For GPUs whose registers hold none of the others.
GemmTiling leanest_tiling(const Product& product, Method method,
                          const std::optional<MatrixShape>& shape) {
  int depth = product.packing ? quant::kUnit : 8;
  if (needs_leeway(method)) depth = std::max(quant::kUnit, left_rounding(product, method).group);
  GemmTiling tiling{64, method == Method::Floats && product.packing ? 32 : 64, depth, 4, 4};
  if (shape) tiling = {4 * shape->m, 32, round_up(depth, shape->k), shape->m, shape->n};
  if (method == Method::ShortSums) tiling = {32, 64, depth, 2, 4};
  if (is_small(product) && !shape) tiling.m = tiling.n = 32;
  tiling.method = method;
  tiling.is_lean = true;
  return tiling;
}

/// An expert's rows start anywhere, so only their elements can be loaded several at once. A rounded
/// copy of all experts' weights would be too large.
bool suits_experts(Method method, const Product& product) {
  const auto has_rows = [](const View& view) {
    return view.strides[1] == 1 && view.strides[0] > 1;
  };
  if (!product.experts->matrices.exists()) {
    return method == Method::Tiles && has_rows(product.a.transposed(0, 1)) && has_rows(product.b);
  }
  if (method == Method::Tiles) return has_rows(product.a);
  return method == Method::Bytes && product.packing && !product.packed_along_n;
}

/// Blocks about as tall as an expert's share of the rows. A taller one multiplies padding, and a
/// shorter one decodes the weights again.
std::vector<GemmTiling> expert_tilings(const Product& product, Method method,
                                       const std::optional<MatrixShape>& shape) {
  const int share = power_of_two(ceil_div(product.m, product.experts->count), 64);
  std::vector<GemmTiling> tilings;
  for (const int wanted : {2 * share, share}) {
    const int rows = std::max(wanted, method == Method::Floats ? 32 : 16);
    if (shape) {
      const int part = std::min(rows, 4 * shape->m);
      const int depth = round_up(4 * shape->k, quant::kUnit);
      tilings.push_back({rows, 8 * shape->n, depth, part, 2 * shape->n});
      tilings.push_back({rows, 4 * shape->n, depth, part, shape->n});
      tilings.push_back(
          {rows, 8 * shape->n, round_up(2 * shape->k, quant::kUnit), part, 2 * shape->n});
    } else if (method == Method::Bytes) {
      tilings.push_back({rows, 64, 64, std::min(rows / 8, 8), 4});
      tilings.push_back({rows, 128, 64, std::min(rows / 4, 8), 4});
    } else {
      tilings.push_back({rows, product.n > 32 ? 64 : 32, product.packing ? quant::kUnit : 16,
                         rows > 32 ? 8 : 4, 4});
    }
  }
  return tilings;
}

bool can_use(Method method, const Product& product, const Capabilities& device) {
  if (!offers(device, method)) return false;
  if (method == Method::Floats) return true;
  if (product.experts && !suits_experts(method, product)) return false;
  if (method == Method::Tiles) {
    return is_half(product.a.dtype) && (product.packing || product.b.dtype == product.a.dtype);
  }
  if (product.batch_axes > 0 || product.k < 64) return false;
  if (!uses_bytes(method)) {
    return product.leeway == ops::Leeway::ShortSums && !product.packed_along_n &&
           (product.packing || is_half(product.b.dtype));
  }
  if (product.leeway == ops::Leeway::None || !product.packing) return false;
  // A tile cannot span two of the weights' scales.
  const std::optional<MatrixShape> shape = tile_shape(device, method);
  return !shape || shape->k <= left_rounding(product, method).group;
}

/// About how many registers a thread takes: for its sums, for the operands that it is multiplying,
/// for its share of the next tiles, and for addresses.
int registers_for(const GemmTiling& tiling, const Product& product, const Capabilities& device) {
  constexpr int kAddresses = 24;
  const int threads = tiling.threads(device);
  const int area = tiling.part_m * tiling.part_n;
  const int per_word = uses_bytes(tiling.method) ? 4 : tiling.method == Method::Floats ? 1 : 2;
  int fetched = (tiling.m + tiling.n) * tiling.k / per_word / threads;
  if (product.packing) fetched += 16;
  const std::optional<MatrixShape> shape = tile_shape(device, tiling.method);
  if (!shape) {
    const int held = needs_leeway(tiling.method) ? (2 * area) + (4 * tiling.part_n)
                                                 : area + (2 * (tiling.part_m + tiling.part_n));
    return held + fetched + kAddresses;
  }
  const int depth =
      needs_leeway(tiling.method) ? left_rounding(product, tiling.method).group : shape->k;
  const int factors = needs_leeway(tiling.method) ? 2 * (tiling.part_n + shape->n) * shape->m : 0;
  const int operands = (tiling.part_n + shape->m) * depth / per_word;
  return ((area + operands + factors) / device.subgroup_size) + fetched + kAddresses;
}

bool fits(const GemmTiling& tiling, const Product& product, const Capabilities& device) {
  int bytes = 0;
  if (needs_leeway(tiling.method)) {
    bytes = rounded_gemm_bytes(tiling, product, device);
  } else {
    bytes = tiling.method == Method::Tiles ? matrix_gemm_bytes(tiling, product, *tile_shape(device))
                                           : register_gemm_bytes(tiling);
  }
  return bytes <= device.shared_bytes && tiling.threads(device) <= device.threads;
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
  const double overhead = uses_matrix_unit(tiling.method) ? 128 : 24;
  const double loading = 1 + (32.0 * (tiling.m + tiling.n) / area);
  const double work = static_cast<double>(occupied) * area * loading * (depth + overhead);
  if (tiling.splits == 1) return work;
  return work + (overhead * ((3 * static_cast<double>(groups) * area) + (units * 32768.0)));
}

GemmTiling with_best_splits(const Product& product, GemmTiling tiling, int units) {
  // The gradient of a convolution's weights is a small matrix that sums over every position.
  const int most_splits = product.patches ? 256 : 64;
  GemmTiling best = tiling;
  const std::int64_t steps = ceil_div<std::int64_t>(product.k, tiling.k);
  for (tiling.splits = 2; tiling.splits <= std::min<std::int64_t>(most_splits, product.k / 256);
       ++tiling.splits) {
    const bool leaves_one_idle =
        ceil_div(steps, ceil_div<std::int64_t>(steps, tiling.splits)) < tiling.splits;
    const bool is_wasteful =
        needs_leeway(tiling.method) && tiling.splits * product.m * product.n > 1 << 22;
    if (!leaves_one_idle && !is_wasteful &&
        estimate(product, tiling, units) < estimate(product, best, units)) {
      best = tiling;
    }
  }
  return best;
}

/// A few rows by a large matrix, as in a decode step of a batch, are bound by reading that matrix.
/// So one block has all rows, which reads each weight once, and steps along k by whole cache lines.
/// It has few columns, and k is split until every unit has loads in flight.
std::optional<GemmTiling> few_rows_tiling(const Product& product, const Capabilities& device,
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
    tiling.method = Method::Tiles;
    if (device.registers < Capabilities().registers) {
      tiling.k = quant::kUnit;
      tiling.part_m = shape->m;
    }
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

/// The tilings of one method that are worth timing, with the best guess first.
std::vector<GemmTiling> tilings_of(Method method, const Product& product,
                                   const Capabilities& device) {
  const std::optional<MatrixShape> shape = tile_shape(device, method);
  std::vector<int> unit_counts(kGuessedUnits.begin(), kGuessedUnits.end());
  if (device.compute_units > 0) unit_counts = {device.compute_units};
  if (!needs_leeway(method) && !product.experts) {
    const std::optional<GemmTiling> few_rows =
        few_rows_tiling(product, device, shape, unit_counts.back());
    if (few_rows && fits(*few_rows, product, device)) return {*few_rows};
  }

  std::vector<GemmTiling> bases;
  if (product.experts && product.experts->matrices.exists()) {
    bases = expert_tilings(product, method, shape);
  } else if (shape) {
    bases = matrix_tilings(product, method, device);
  } else {
    bases = needs_leeway(method) ? rounded_tilings(product, method) : float_tilings(product);
  }
  for (GemmTiling& base : bases) base.method = method;
  std::erase_if(bases, [&](const GemmTiling& base) { return !fits(base, product, device); });
  if (bases.empty() && method != Method::Floats) return {};
  if (bases.empty()) bases = {leanest_tiling(product, method, shape)};
  bases = within_registers(bases, leanest_tiling(product, method, shape), device,
                           [&](const auto& base) { return registers_for(base, product, device); });

  std::vector<GemmTiling> tilings;
  for (const GemmTiling& base : bases) {
    for (const int units : unit_counts) {
      const GemmTiling tiling = product.experts ? base : with_best_splits(product, base, units);
      const auto is_same = [&](const GemmTiling& other) {
        return other.describe() == tiling.describe();
      };
      if (std::ranges::none_of(tilings, is_same)) tilings.push_back(tiling);
    }
  }
  if (product.experts) return tilings;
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

}  // namespace

std::string GemmTiling::describe() const {
  return concat(method == Method::Floats ? "" : concat(name_of(method), " "), m, "×", n, "×", k,
                " parts ", part_m, "×", part_n, " buffers ", buffers, " splits ", splits);
}

std::vector<GemmTiling> gemm_tilings(const Product& product, const Capabilities& device) {
  // A small product is not worth the pass that rounds its operands.
  const bool is_large = product.flops() >= 0x1p26;
  const std::array order{Method::Tiles,
                         is_large ? Method::Bytes : Method::Floats,
                         is_large ? Method::Floats : Method::Bytes,
                         Method::ByteTiles,
                         Method::ShortTiles,
                         Method::ShortSums};
  std::vector<GemmTiling> tilings;
  for (const Method method : order) {
    if (!can_use(method, product, device)) continue;
    std::vector<GemmTiling> own = tilings_of(method, product, device);
    // Beside a matrix unit, one tiling in registers shows whether those can compete.
    const bool has_tiles = !tilings.empty() && tilings[0].method == Method::Tiles;
    if (has_tiles && !uses_matrix_unit(method) && own.size() > 1)
      own.erase(own.begin() + 1, own.end());
    std::ranges::copy(own, std::back_inserter(tilings));
  }
  return tilings;
}

}  // namespace weft::gpu
