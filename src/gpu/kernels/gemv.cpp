#include "gpu/kernels/formula.h"
#include "gpu/kernels/gemm.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/norm.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// The elements of a weight's row that a thread reads at once: 16 bytes of f16.
constexpr int kRun = 8;
/// How many such runs of each row a thread has in flight.
constexpr int kMostSteps = 4;

/// A team computes `outputs` neighbouring columns of the product, for all its few rows.
struct GemvPlan {
  Team team;
  int outputs = 1;
  int steps = 1;

  explicit GemvPlan(const Product& product) {
    const std::int64_t runs = ceil_div<std::int64_t>(product.k, kRun);
    // Small products are bound by latency, and want many teams. Large ones, and weights whose
    // columns are not contiguous, want each load of x to serve several columns.
    const bool contiguous = product.b.strides[product.batch_axes] == 1;
    outputs = contiguous ? power_of_two(product.n / 2048, 4) : 8;
    outputs = std::min(outputs, 32 / power_of_two(product.m, 8));
    team.size = std::max(32, power_of_two(ceil_div<std::int64_t>(runs, kMostSteps), 256));
    const std::int64_t all_steps = ceil_div<std::int64_t>(runs, team.size);
    steps = static_cast<int>(ceil_div(all_steps, ceil_div<std::int64_t>(all_steps, kMostSteps)));
  }
};

/// The rows of x, with the task's norm applied as they are loaded.
class LeftRows {
 public:
  LeftRows(Kernel& k, const Task& task, Operand x, Team team) : x_(std::move(x)) {
    if (!task.norm) return;
    gain_ = k.operand("gain", task.norm->gain);
    if (task.norm->bias.exists()) bias_ = k.operand("bias", task.norm->bias);
    for (int row = 0; row < x_.size(0); ++row) {
      norms_.emplace_back(x_[row], task.norm->spec, team, lanes_for(x_.size(1)));
    }
  }

  [[nodiscard]] F32 load(int row, U32 column) const {
    const F32 x = x_[row].load(column, 4);
    if (!gain_) return x;
    const F32 scaled = norms_[row](x) * gain_->load(column, 4);
    return bias_ ? scaled + bias_->load(column, 4) : scaled;
  }

 private:
  Operand x_;
  std::optional<Operand> gain_;
  std::optional<Operand> bias_;
  std::vector<RowNorm> norms_;
};

void gemv_kernel(Kernel& k, const Task& task, const Product& product) {
  const GemvPlan plan(product);
  const Team team = plan.team;
  const std::int64_t per_batch = ceil_div<std::int64_t>(product.n, plan.outputs);
  const Rows batches = k.rows(product.batch);
  const TeamItem item = launch_teams(k, {batches.begin * per_batch, batches.end * per_batch}, team,
                                     std::max(team.size, 128));
  const U32 batch = item.index / per_batch;
  const U32 first_output = item.index % per_batch * plan.outputs;
  const Operand x = k.operand("x", product.a, Reach::OwnRows).within(product.batch_axes, batch);
  const Operand weights = k.operand("weights", product.b, Reach::OwnRows)
                              .within(product.batch_axes, batch)
                              .transposed();
  const FormulaCode epilogue(k, *task.epilogue);

  // Member i finishes the i-th of the team's results.
  const int results = static_cast<int>(product.m) * plan.outputs;
  const U32 own = min(team.member(), results - 1);
  const U32 own_column = first_output + own % plan.outputs;
  const U32 own_index =
      (batch * product.m + own / plan.outputs) * product.n + min(own_column, product.n - 1);
  const auto column_of = [&](U32 first, int step) {
    return first + (team.member() + step * team.size) * kRun;
  };
  const auto patch = [&](U32 column) {
    return weights.load_patch(first_output, plan.outputs, column, kRun);
  };

  comment("The first weights are on their way while the norm is computed.");
  const std::int64_t stride = std::int64_t{plan.steps} * team.size * kRun;
  if (product.k <= stride) {
    for (int step = 0; step < plan.steps; ++step) (void)patch(column_of(0, step));
  }
  epilogue.prefetch(own_index, 1);
  const LeftRows left(k, task, x, team);

  std::vector<Var<F32>> sums;
  sums.reserve(results);
  for (int i = 0; i < results; ++i) sums.emplace_back("total", 0.0F);
  loop(0, product.k, stride, [&](U32 first) {
    for (int step = 0; step < plan.steps; ++step) {
      const U32 column = column_of(first, step);
      const auto w = patch(column);
      for (int i = 0; i < results; ++i) {
        F32 sum = sums[i];
        for (int j = 0; j < kRun; ++j) {
          const F32 four = left.load(i / plan.outputs, column + j / 4 * 4);
          sum = sum + w[i % plan.outputs][j] * four[j % 4];
        }
        sums[i] = sum;
      }
    }
  });

  const std::vector<F32> totals = team.sums({sums.begin(), sums.end()});
  F32 result = totals[0];
  for (int i = 1; i < results; ++i) result = select(equal(own, i), totals[i], result);
  when(item.live && team.member() < results && own_column < product.n,
       [&] { epilogue.finish(own_index, result); });
}

}  // namespace

void lower_gemv(Lowering& lowering, const Task& task) {
  const Product product(task);
  lowering.add(concat(task.norm ? "norm, gemv " : "gemv ", product.describe(),
                      describe_epilogue(*task.epilogue)),
               product.flops(), [&](Kernel& k) { gemv_kernel(k, task, product); });
}

}  // namespace weft::gpu
