// Several rows by quantised weights, as when drafted tokens are checked. Preparing that many rows
// in every workgroup would cost more than the product, and they would fill its shared memory. So
// one pass rounds them to two bytes, and the product reads those through the cache.

#include "gpu/kernels/gemv.h"
#include "gpu/kernels/left_rows.h"
#include "gpu/kernels/packed.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// A rounded unit is five vectors: the upper and the lower bytes of each half, and then the scale
/// and the sum of each half. The i-th vectors of a row's units lie together.
constexpr int kVectors = 5;
constexpr int kFactors = 4;
constexpr int kHalf = quant::kUnit / 2;

/// Two threads share a unit. Each workgroup of a row finds its norm again.
void round_kernel(Kernel& k, const Task& task, Product product, const View& rounded) {
  constexpr int kThreads = 256;
  const std::size_t row_axis = product.batch_axes;
  product.a.shape = {product.m, 1, product.k};
  if (!task.prologue)
    product.a.strides = {product.a.strides[row_axis], 0, product.a.strides.back()};
  product.batch_axes = 1;
  product.batch = std::exchange(product.m, 1);

  const std::int64_t groups = ceil_div<std::int64_t>(product.k / kHalf, kThreads);
  const U32 group = k.launch(product.batch * groups, kThreads);
  const U32 half = group % groups * kThreads + thread();
  const LeftRows left(k, task, product, group / groups);
  std::vector<F32> quads(4);
  for (int i = 0; i < 4; ++i) quads[i] = left.load(0, half * kHalf + 4 * i);
  const TwoByteGroup bytes(quads, {2});

  const Operand row = k.operand("rounded", rounded)[group / groups];
  row[half % 2 * 2].store(half / 2 * 4, U32::of(bytes.upper));
  row[half % 2 * 2 + 1].store(half / 2 * 4, U32::of(bytes.lower));
  const F32 sum = bytes.scale * F32::from(bytes.sum());
  row[kFactors].store(half * 2, U32::from_bits(F32::of({bytes.scale, sum})));
}

/// `total` plus the dot product of a unit of weights with a rounded one.
F32 add_dot(F32 total, const quant::Format& format, const PackedUnit& unit,
            const std::vector<U32>& x) {
  const F32 factors = F32::from_bits(x[kFactors]);
  const int halves = 2 / groups_per_unit(format);
  for (int first = 0; first < 2; first += halves) {
    I32 sum = 0;
    for (const int byte : {0, 1}) {
      sum = sum * 256;
      for (int quad = 4 * first; quad < 4 * (first + halves); ++quad) {
        sum = dot_bytes(unit.biased_bytes(quad), x[(quad / 4 * 2) + byte][quad % 4]) + sum;
      }
    }
    const F32 sum_of_x = halves == 2 ? factors[1] + factors[3] : factors[(2 * first) + 1];
    F32 levels = F32::from(sum) * factors[0];
    if (const int bias = PackedUnit::byte_bias(format); bias != 0) {
      levels = sum_of_x * static_cast<float>(-bias) + levels;
    }
    total = unit.scale(first) * levels + total;
    if (has_offsets(format)) total = unit.offset(first) * sum_of_x + total;
  }
  return total;
}

void product_kernel(Kernel& k, const Task& task, const Product& product, const GemvPlan& plan,
                    const View& rounded) {
  const Team team = plan.team;
  const int per_group = plan.threads / team.size * plan.outputs;
  const U32 group = k.launch(ceil_div<std::int64_t>(product.n, per_group), plan.threads);
  const U32 first_output = group * per_group + thread() / team.size * plan.outputs;
  const Operand weights = k.operand("weights", product.b).within(product.batch_axes, 0);
  const Operand rows = k.operand("rounded", rounded);
  const FormulaCode epilogue(k, *task.epilogue);
  const TeamResults results(product, plan, 0, first_output);
  results.prefetch(epilogue);

  const ops::Packing& packing = *product.packing;
  std::vector<Var<F32>> sums = results.zeros();
  loop(0, product.k / quant::kUnit, plan.steps * team.size, [&](U32 first) {
    const auto unit_at = [&](int step) { return first + step * team.size + team.member(); };
    const auto fetch = [&](int step, int column) {
      return PackedUnit::fetch(packing, weights[first_output + column], unit_at(step));
    };
    const auto load_x = [&](int step, int row) {
      std::vector<U32> x(kVectors);
      for (int i = 0; i < kVectors; ++i) x[i] = U32(rows[row][i].load_any(unit_at(step) * 4, 4));
      return x;
    };
    prefetch([&] {
      for (int i = 0; i < plan.steps * plan.outputs; ++i) fetch(i / plan.outputs, i % plan.outputs);
      const bool holds_x =
          plan.steps == 1 && product.m <= 5 && k.device().registers >= kAmpleRegisters;
      for (int row = 0; holds_x && row < product.m; ++row) load_x(0, row);
    });
    for (int step = 0; step < plan.steps; ++step) {
      std::vector<PackedUnit> units;
      units.reserve(plan.outputs);
      for (int j = 0; j < plan.outputs; ++j) units.emplace_back(packing.format, fetch(step, j));
      for (int row = 0; row < product.m; ++row) {
        const std::vector<U32> x = load_x(step, row);
        for (int j = 0; j < plan.outputs; ++j) {
          Var<F32>& sum = sums[(row * plan.outputs) + j];
          sum = add_dot(sum, packing.format, units[j], x);
        }
      }
    }
  });
  results.finish(epilogue, sums);
}

}  // namespace

void add_rounded_gemv(Lowering& lowering, const std::string& name, const Task& task,
                      const Product& product, const GemvPlan& plan) {
  const View rounded =
      lowering.scratch(DType::U32, {product.m, kVectors, product.k / quant::kUnit * 4});
  lowering.add(concat("round rows ", Shape{product.m, product.k}), 0,
               [&](Kernel& k) { round_kernel(k, task, product, rounded); });
  lowering.add(name, product.flops(),
               [&](Kernel& k) { product_kernel(k, task, product, plan, rounded); });
}

}  // namespace weft::gpu
