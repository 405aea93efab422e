#include "gpu/kernels/gemm.h"

#include "gpu/kernels/formula.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/search.h"
#include "gpu/kernels/tile_scale.h"
#include "gpu/kernels/work.h"
#include "ops/matmul.h"

namespace weft::gpu {
namespace {

/// The block of the result and the range of k that a workgroup has.
struct Share {
  Factor a, b;
  U32 batch, split;
  U32 row, row_end, column;
  U32 k_begin, k_end;
};

Share launch_blocks(Kernel& k, const Product& product, const GemmTiling& tiling) {
  const bool batched = product.batch > 1;
  const Rows rows = batched ? k.rows(product.batch) : k.rows(product.m, tiling.m);
  const std::int64_t down = ceil_div<std::int64_t>(batched ? product.m : rows.count(), tiling.m);
  const std::int64_t across = ceil_div<std::int64_t>(product.n, tiling.n);
  const U32 group = k.launch(down * across * tiling.splits * (batched ? rows.count() : 1),
                             tiling.threads(k.device()));
  // Neighbouring workgroups run along the shorter side, so that the larger operand is read from
  // memory once while the smaller one stays in the cache.
  const U32 block = group % (down * across);
  const U32 row =
      (down < across ? block % down : block / across) * tiling.m + (batched ? 0 : rows.begin);
  const U32 column = (down < across ? block / down : block % across) * tiling.n;
  const U32 split = group / (down * across) % tiling.splits;
  const U32 batch = batched ? group / (down * across * tiling.splits) + rows.begin : U32(0);

  if (product.experts) {
    // An expert's weights have the sum over its own pairs as their gradient.
    const Operand starts = k.operand("starts", product.experts->selection);
    const U32 end = min(starts.load_bits(batch + 1), product.k);
    return {k.operand("a", product.a).transposed().with_rows_below(end).transposed(),
            k.operand("b", product.b).with_rows_below(end),
            batch,
            split,
            row,
            product.m,
            column,
            starts.load_bits(batch),
            end};
  }
  const std::int64_t depth =
      round_up<std::int64_t>(ceil_div<std::int64_t>(product.k, tiling.splits), tiling.k);
  const auto factor = [&](const char* name, const View& view, Reach reach) -> Factor {
    if (!view.exists()) return PatchOperand(k, *product.patches, batch);
    return k.operand(name, view, reach).within(product.batch_axes, batch);
  };
  return {factor("a", product.a, Reach::OwnRows),
          factor("b", product.b, batched ? Reach::OwnRows : Reach::Whole),
          batch,
          split,
          row,
          product.m,
          column,
          split * depth,
          min(split * depth + depth, product.k)};
}

/// For the rows of sorted pairs, where a block must lie within one expert's. Giving expert e the
/// blocks from starts[e] / tiling.m + e on leaves each enough, and needs no running sum. A
/// workgroup finds its expert by bisection, and ends at once if that has no rows for it.
Share launch_expert_blocks(Kernel& k, const Product& product, const GemmTiling& tiling) {
  const Product::Experts& experts = *product.experts;
  const std::int64_t down = (product.m / tiling.m) + experts.count;
  const std::int64_t across = ceil_div<std::int64_t>(product.n, tiling.n);
  const U32 group = k.launch(down * across, tiling.threads(k.device()));
  const Operand starts = k.operand("starts", experts.selection);
  const auto first_block = [&](U32 expert) { return starts.load_bits(expert) / tiling.m + expert; };
  const U32 block = group / across;
  const U32 expert =
      partition_point(experts.count - 1, [&](U32 i) { return first_block(i + 1) <= block; });
  const U32 row = starts.load_bits(expert) + (block - first_block(expert)) * tiling.m;
  const U32 end = min(starts.load_bits(expert + 1), product.m);
  when(row >= end, [] { emit(Code::Return, {}); });
  return {k.operand("a", product.a).with_rows_below(end),
          k.operand("b", experts.matrices)[expert],
          0,
          0,
          row,
          end,
          group % across * tiling.n,
          0,
          product.k};
}

/// With `partials` [splits, batch · m · n], the sums go there instead of through the epilogue.
void gemm_kernel(Kernel& k, const Task& task, const Product& product, const GemmTiling& tiling,
                 const View& partials) {
  const bool groups_rows = product.experts && product.experts->matrices.exists();
  const Share share = (groups_rows ? launch_expert_blocks : launch_blocks)(k, product, tiling);
  std::optional<FormulaCode> epilogue;
  std::optional<Operand> partial;
  if (partials.exists()) {
    partial = k.operand("partials", partials)[share.split];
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
      when(row < share.row_end && column + i < product.n, [&] {
        const U32 index = (share.batch * product.m + assume_below(row, product.m)) * product.n +
                          assume_below(column + i, product.n);
        const F32 value = (lanes == 4 ? sums : sums[i]) * units_at(row, column + i, lanes);
        partial ? partial->store(index, value) : epilogue->finish(index, value);
      });
    }
  };
  const auto prepare_write = [&](U32 row, U32 column) {
    if (!epilogue || groups_rows || product.m % tiling.m != 0 || product.n % tiling.n != 0) return;
    prefetch([&] { (void)units_at(row, column, 4); });
    epilogue->prefetch((share.batch * product.m + row) * product.n + column, 4);
  };
  const Operand* rows = std::get_if<Operand>(&share.a);
  const GemmBlock work{product,
                       rows && !product.a_rounding ? rows->transposed() : share.a,
                       share.b,
                       share.row.named("row"),
                       share.column.named("column"),
                       share.k_begin,
                       share.k_end,
                       write,
                       prepare_write};
  if (needs_leeway(tiling.method)) {
    multiply_rounded(work, tiling, k.device());
  } else if (tiling.method == Method::Tiles) {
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
  if (!is_bf16 || product.batch_axes > 0 ||
      half_of(tiles_for(lowering.device(), DType::BF16)) == DType::BF16) {
    return;
  }
  if (product.batch == 1 && is_worth_scaling(product.a, product.n)) {
    const ScaledRows a = scale_rows(lowering, product.a);
    product.a = a.halves;
    product.a_units = a.units;
  }
  if (!product.packing && !product.experts &&
      is_worth_scaling(product.b.transposed(0, 1), product.m)) {
    const ScaledRows b = scale_rows(lowering, product.b.transposed(0, 1));
    product.b = b.halves.transposed(0, 1);
    product.b_units = b.units;
  }
}

void round_operands(Lowering& lowering, Product& product, Method method) {
  product.a_rounding = left_rounding(product, method);
  product.b_rounding = right_rounding(product, method);
  product.a = round_rows(lowering, product.a, *product.a_rounding);
  if (!product.b_rounding) return;
  product.b = product.packing
                  ? round_columns(lowering, *product.packing, product.b)
                  : round_rows(lowering, product.b.transposed(0, 1), *product.b_rounding);
}

/// The product as one part, or as parts of k where rounded copies of whole operands would be large:
/// the gradient of a model's head sums over its vocabulary.
std::vector<Product> parts_of(const Product& product, Method method) {
  constexpr std::int64_t kMostDepth = 32768;
  if (!needs_leeway(method) || !product.packed_along_n || product.k <= kMostDepth) return {product};
  std::vector<Product> parts;
  for (std::int64_t begin = 0; begin < product.k; begin += kMostDepth / 2) {
    Product& part = parts.emplace_back(product);
    part.k = std::min(kMostDepth / 2, product.k - begin);
    part.a = product.a.sliced(1, begin, begin + part.k);
    part.b = product.b.sliced(0, begin, begin + part.k);
  }
  return parts;
}

/// Whether the kernel could bind two more buffers than its task names.
bool has_spare_bindings(const Task& task, const Capabilities& device) {
  const auto loads =
      std::ranges::count(task.epilogue->terms, compiler::Term::Kind::Load, &compiler::Term::kind);
  return loads + std::ssize(task.epilogue->stores) + std::ssize(task.inputs) + 2 <= device.bindings;
}

void lower_tiled(Lowering& lowering, const Task& task, const Product& product,
                 const GemmTiling& tiling) {
  const bool is_rounded = needs_leeway(tiling.method);
  const std::string name =
      concat(product.describe(), is_rounded ? " " : "", is_rounded ? name_of(tiling.method) : "",
             describe_epilogue(*task.epilogue));
  std::vector<Product> parts = parts_of(product, tiling.method);
  const std::int64_t splits = tiling.splits * std::ssize(parts);
  const View partials =
      splits > 1 ? lowering.scratch(DType::F32, {splits, task.epilogue->count}) : View{};
  std::int64_t split = 0;
  for (Product& part : parts) {
    if (is_rounded) round_operands(lowering, part, tiling.method);
    if (tiling.method == Method::Tiles && has_spare_bindings(task, lowering.device())) {
      scale_operands(lowering, part);
    }
    const View own = partials.exists() ? partials.sliced(0, split, split + tiling.splits) : View{};
    lowering.add("gemm " + name, part.flops(),
                 [&](Kernel& k) { gemm_kernel(k, task, part, tiling, own); });
    split += tiling.splits;
  }
  if (!partials.exists()) return;
  lowering.add("sum splits " + name, 0,
               [&](Kernel& k) { sum_splits(k, *task.epilogue, partials); });
}

}  // namespace

void lower_gemm(Lowering& lowering, const Task& task) {
  Product product(task);
  // Rounded operands cannot share a binding with the epilogue's, as the task's own might.
  if (!has_spare_bindings(task, lowering.device())) product.leeway = ops::Leeway::None;
  lower_product(lowering, task, product);
}

void lower_product(Lowering& lowering, const Task& task, const Product& product) {
  const std::string_view leeway = ops::describe(product.leeway);
  // Which method wins depends on the types and on the operands' sizes, but hardly on the layout.
  const std::string operands =
      product.packing ? concat("quantised in ", groups_per_unit(product.packing->format),
                               product.packed_along_n ? " by rows" : "")
                      : concat(product.b.dtype);
  const bool has_few_rows = product.m <= 64 && !product.patches;
  const bool is_narrow = product.n * product.k < 1 << 22;
  Choice choice{
      .problem = concat("gemm ", product.describe(), leeway),
      .kind = concat("gemm of ", product.experts ? "grouped " : "",
                     product.patches ? "patches of " : "", has_few_rows ? "few " : "",
                     product.a.dtype, " and ", is_narrow ? "small " : "", operands, leeway),
      .work = product.flops(),
      .streams = has_few_rows,
      .typical_inputs = [&] { return product.typical_inputs(); }};
  for (const GemmTiling& tiling : gemm_tilings(product, lowering.device())) {
    choice.variants.push_back({tiling.describe(), tiling.method, [&, tiling](Lowering& into) {
                                 lower_tiled(into, task, product, tiling);
                               }});
  }
  lowering.choose(choice);
}

}  // namespace weft::gpu
