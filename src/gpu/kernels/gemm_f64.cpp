// The product of f64 matrices. Few GPUs multiply f64 fast enough to outrun their caches, so nothing
// is staged in shared memory, and there is nothing to tune.

#include "gpu/kernels/formula.h"
#include "gpu/kernels/gemm.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

constexpr int kThreads = 256;
/// Enough to fill a large GPU.
constexpr std::int64_t kBusyThreads = 1 << 17;

/// A team computes a patch of up to four rows and columns, and shares k where patches are few.
void multiply(Kernel& k, const Product& product, const compiler::Formula& formula) {
  const int height = static_cast<int>(std::min<std::int64_t>(product.m, 4));
  const int lanes = lanes_for(product.n);
  const auto down = ceil_div<std::int64_t>(product.m, height);
  const std::int64_t across = product.n / lanes;
  const int members = power_of_two(
      std::min(product.k / 32, kBusyThreads / (product.batch * down * across)), kThreads);
  const Team team{members, kThreads / members};

  const bool batched = product.batch > 1;
  const Rows rows = batched ? k.rows(product.batch) : k.rows(product.m, height);
  const Rows bands = batched ? Rows{rows.begin * down, rows.end * down}
                             : Rows{rows.begin / height, ceil_div<std::int64_t>(rows.end, height)};
  const TeamItem patch =
      launch_teams(k, {bands.begin * across, bands.end * across}, team, kThreads);
  const U32 batch = patch.index / (across * down);
  const U32 row = patch.index / across % down * height;
  const U32 column = patch.index % across * lanes;

  const Operand a = k.operand("a", product.a, Reach::OwnRows).within(product.batch_axes, batch);
  const Operand b = k.operand("b", product.b, batched ? Reach::OwnRows : Reach::Whole)
                        .within(product.batch_axes, batch);
  const FormulaCode epilogue(k, formula);

  std::vector<Var<F64>> sums;
  sums.reserve(height);
  for (int i = 0; i < height; ++i) sums.emplace_back("sum", F64::zeros(lanes));
  spread(team, product.k, 1, [&](U32 step) {
    const F64 right(b[step].load_any(column, lanes));
    for (int i = 0; i < height; ++i) sums[i] += F64(a[row + i].load_any(step)) * right;
  });
  for (int i = 0; i < height; ++i) {
    const Expr total = team.reduce(Code::Add, sums[i].get());
    when(patch.live && equal(team.member(), 0) && row + i < product.m, [&] {
      epilogue.finish((batch * product.m + assume_below(row + i, product.m)) * product.n + column,
                      total);
    });
  }
}

}  // namespace

void lower_gemm_f64(Lowering& lowering, const Task& task) {
  const Product product(task);
  lowering.add(concat("gemm ", product.describe(), describe_epilogue(*task.epilogue)),
               product.flops(), [&](Kernel& k) { multiply(k, product, *task.epilogue); });
}

}  // namespace weft::gpu
