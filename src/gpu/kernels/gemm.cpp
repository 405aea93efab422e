#include "gpu/kernels/gemm.h"

#include "gpu/kernels/formula.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/tile_scale.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// With `partials` [splits, batch · m · n], the sums go there instead of through the epilogue.
void gemm_kernel(Kernel& k, const Task& task, const Product& product, const GemmTiling& tiling,
                 const View& partials) {
  const bool batched = product.batch > 1;
  const Rows rows = batched ? k.rows(product.batch) : k.rows(product.m, tiling.m);
  const std::int64_t down = ceil_div<std::int64_t>(batched ? product.m : rows.count(), tiling.m);
  const std::int64_t across = ceil_div<std::int64_t>(product.n, tiling.n);
  const U32 group = k.launch(down * across * tiling.splits * (batched ? rows.count() : 1),
                             tiling.parts() * (tiling.matrix_unit ? k.device().subgroup_size : 1));

  // Neighbouring workgroups run along the shorter side, so that the larger operand is read from
  // memory once while the smaller one stays in the cache.
  const U32 block = group % (down * across);
  const U32 block_row = down < across ? block % down : block / across;
  const U32 block_column = down < across ? block / down : block % across;
  const U32 split = group / (down * across) % tiling.splits;
  const U32 batch = batched ? group / (down * across * tiling.splits) + rows.begin : U32(0);
  const std::int64_t depth =
      round_up<std::int64_t>(ceil_div<std::int64_t>(product.k, tiling.splits), tiling.k);

  const Operand a = k.operand("a", product.a, Reach::OwnRows).within(product.batch_axes, batch);
  const Operand b = k.operand("b", product.b, batched ? Reach::OwnRows : Reach::Whole)
                        .within(product.batch_axes, batch);
  std::optional<FormulaCode> epilogue;
  std::optional<Operand> partial;
  if (partials.exists()) {
    partial = k.operand("partials", partials)[split];
  } else {
    epilogue.emplace(k, *task.epilogue);
  }

  std::optional<Operand> a_units;
  std::optional<Operand> b_units;
  if (product.a_units.exists()) a_units = k.operand("a_units", product.a_units, Reach::OwnRows);
  if (product.b_units.exists()) b_units = k.operand("b_units", product.b_units);
  const auto units_at = [&](U32 row, U32 column, int lanes) {
    return (a_units ? a_units->load(row) : 1.0F) * (b_units ? b_units->load(column, lanes) : 1.0F);
  };

  const auto write = [&](U32 row, U32 column, F32 sums) {
    const int lanes = lanes_for(product.n);
    for (int i = 0; i < 4; i += lanes) {
      when(row < product.m && column + i < product.n, [&] {
        const U32 index = (batch * product.m + assume_below(row, product.m)) * product.n +
                          assume_below(column + i, product.n);
        const F32 value = (lanes == 4 ? sums : sums[i]) * units_at(row, column + i, lanes);
        partial ? partial->store(index, value) : epilogue->finish(index, value);
      });
    }
  };
  const auto prepare_write = [&](U32 row, U32 column) {
    if (!epilogue || product.m % tiling.m != 0 || product.n % tiling.n != 0) return;
    prefetch([&] { (void)units_at(row, column, 4); });
    epilogue->prefetch((batch * product.m + row) * product.n + column, 4);
  };
  const GemmBlock work{a.transposed(),
                       b,
                       product.packing,
                       product.packed_along_n,
                       (block_row * tiling.m + (batched ? 0 : rows.begin)).named("row"),
                       (block_column * tiling.n).named("column"),
                       split * depth,
                       min(split * depth + depth, product.k),
                       write,
                       prepare_write};
  if (tiling.matrix_unit) {
    multiply_on_matrix_unit(work, tiling, k.device());
  } else {
    multiply_in_registers(work, tiling);
  }
}

void sum_splits(Kernel& k, const compiler::Formula& formula, const View& partials_view) {
  const int lanes = lanes_for(formula.count);
  const TeamItem item = launch_elements(k, formula.count, lanes);
  const Operand partials = k.operand("partials", partials_view);
  const FormulaCode epilogue(k, formula);
  F32 sum = partials[0].load(item.index, lanes);
  for (int split = 1; split < partials.size(0); ++split) {
    sum = sum + partials[split].load(item.index, lanes);
  }
  when(item.live, [&] { epilogue.finish(item.index, sum); });
}

void lower_tiled(Lowering& lowering, const Task& task, const Product& product,
                 const GemmTiling& tiling) {
  const std::string name = concat(product.describe(), describe_epilogue(*task.epilogue));
  const View partials = tiling.splits > 1
                            ? lowering.scratch(DType::F32, {tiling.splits, task.epilogue->count})
                            : View{};
  lowering.add("gemm " + name, product.flops(),
               [&](Kernel& k) { gemm_kernel(k, task, product, tiling, partials); });
  if (!partials.exists()) return;
  lowering.add("sum splits " + name, 0,
               [&](Kernel& k) { sum_splits(k, *task.epilogue, partials); });
}

/// Whether the rows [x, k] of an operand are scaled to f16 beforehand, and not each time that they
/// are staged. That pass reads and writes them once, so each must be multiplied by many others, and
/// there must be enough to fill a dispatch.
bool is_worth_scaling(const View& rows, std::int64_t others) {
  constexpr std::int64_t kLeastOthers = 256;
  constexpr std::int64_t kLeastDepth = 64;
  constexpr std::int64_t kLargestCopy = 1 << 26;
  const int contiguous = rows.strides[1] == 1 ? 1 : 0;
  // Across the rows, a workgroup walks the whole depth for 32 of them.
  const bool is_enough =
      rows.shape[1] >= kLeastDepth && (contiguous == 1 || rows.shape[0] >= kLeastOthers);
  return others >= kLeastOthers && is_enough && rows.count() <= kLargestCopy &&
         rows.strides[contiguous] == 1 && rows.shape[contiguous] % 4 == 0;
}

/// Prepares a product of bf16 for a matrix unit that takes only f16.
void scale_operands(Lowering& lowering, Product& product) {
  const bool is_bf16 =
      product.a.dtype == DType::BF16 && (product.packing || product.b.dtype == DType::BF16);
  if (!is_bf16 || product.batch_axes > 0 || !tile_shape(lowering.device()) ||
      tile_type(lowering.device(), DType::BF16) == DType::BF16) {
    return;
  }
  if (is_worth_scaling(product.a, product.n)) {
    const ScaledRows a = scale_rows(lowering, product.a);
    product.a = a.halves;
    product.a_units = a.units;
  }
  if (!product.packing && is_worth_scaling(product.b.transposed(0, 1), product.m)) {
    const ScaledRows b = scale_rows(lowering, product.b.transposed(0, 1));
    product.b = b.halves.transposed(0, 1);
    product.b_units = b.units;
  }
}

const ops::Packing* packing_in(const graph::Op& op) {
  if (const auto* product = op.as<ops::PackedMatmul>()) return &product->packing;
  const auto* gradient = op.as<ops::PackedMatmulGradient>();
  return gradient ? &gradient->packing : nullptr;
}

}  // namespace

Product::Product(const Task& task)
    : a(task.inputs[0]),
      b(task.inputs[1]),
      packing(packing_in(*task.op)),
      packed_along_n(task.op->as<ops::PackedMatmulGradient>() != nullptr),
      batch_axes(static_cast<int>(a.shape.size()) - 2),
      batch(element_count({a.shape.begin(), a.shape.begin() + batch_axes})),
      m(a.shape[batch_axes]),
      n(task.outputs[0].shape.back()),
      k(a.shape.back()) {}

double Product::flops() const {
  return 2.0 * static_cast<double>(batch * m) * static_cast<double>(n * k);
}

std::string Product::describe() const {
  const auto operand = [](const View& view) {
    return concat(view.dtype, view.strides.back() == 1 ? "" : "ᵀ");
  };
  return concat(batch > 1 ? concat(batch, "×") : "", m, "×", n, "×", k, " ", operand(a), "·",
                packing ? packing->name : operand(b), packed_along_n ? " by rows" : "");
}

void lower_gemm(Lowering& lowering, const Task& task) {
  Product product(task);
  const std::vector<GemmTiling> tilings = gemm_tilings(product, lowering.device());
  scale_operands(lowering, product);
  Choice choice{"gemm " + product.describe(), product.flops(), {}};
  for (const GemmTiling& tiling : tilings) {
    choice.variants.push_back({tiling.describe(), [&, tiling](Lowering& into) {
                                 lower_tiled(into, task, product, tiling);
                               }});
  }
  lowering.choose(choice);
}

}  // namespace weft::gpu
