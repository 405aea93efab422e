#include "gpu/kernels/formula.h"
#include "gpu/kernels/gemm.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/norm.h"
#include "gpu/kernels/packed.h"
#include "gpu/kernels/work.h"

// A product with few rows is bound by reading its weights. A workgroup puts x into shared memory,
// through the task's norm or prologue, while its first weights are on their way. Each of its teams
// then streams a few columns' weights, a run of 16 bytes or so to a thread.

namespace weft::gpu {
namespace {

constexpr int kThreads = 256;
/// Enough to keep a large GPU's memory busy.
constexpr std::int64_t kBusyThreads = 1 << 16;

struct GemvPlan {
  int run;  ///< Weights that a thread takes at once.

  Team team;
  int outputs;  ///< Neighbouring columns of the product for each team.
  int steps;    ///< Runs of each column that a thread has in flight.

  GemvPlan(const Product& product, const Capabilities& device)
      : run(product.packing ? quant::kUnit : 8) {
    // Decoding a unit takes so many registers that more of them would leave too few threads.
    const int wanted_steps = product.packing ? 1 : 4;
    const std::int64_t runs = ceil_div<std::int64_t>(product.k, run);
    // The rest of shared memory is for the teams' exchanges and for padding.
    const int room = (device.shared_bytes * 5 / 8) / (static_cast<int>(product.m) * run * 4);
    team.size = std::max(power_of_two(runs, 32),
                         power_of_two(ceil_div<std::int64_t>(runs, wanted_steps), kThreads));
    team.size = std::min(team.size, static_cast<int>(std::bit_floor<unsigned>(room)));
    const std::int64_t all_steps = ceil_div<std::int64_t>(runs, team.size);
    const int most_steps = std::min(wanted_steps, room / team.size);
    steps = static_cast<int>(ceil_div(all_steps, ceil_div<std::int64_t>(all_steps, most_steps)));

    // Small products are bound by latency, and want many teams. Large ones want each load of x to
    // serve several columns, and so do weights that lie row by row.
    const bool by_column = product.packing || product.b.strides[product.batch_axes] == 1;
    outputs = power_of_two(product.batch * product.n * team.size / kBusyThreads, 4);
    if (!by_column) outputs = power_of_two(product.n / 64, 8);
    outputs = std::min(outputs, 16 / power_of_two(product.m, 8));
  }

  [[nodiscard]] int runs() const { return steps * team.size; }
  [[nodiscard]] std::int64_t chunk() const { return std::int64_t{runs()} * run; }
};

/// The rows of the left operand as the task defines them, with zeros beyond their end.
class LeftRows {
 public:
  LeftRows(Kernel& k, const Task& task, const Product& product, U32 batch)
      : product_(product), batch_(batch) {
    if (task.prologue) {
      prologue_.emplace(k, *task.prologue);
      return;
    }
    x_ = k.operand("x", product.a, Reach::OwnRows).within(product.batch_axes, batch);
    if (!task.norm) return;
    gain_ = k.operand("gain", task.norm->gain);
    if (task.norm->bias.exists()) bias_ = k.operand("bias", task.norm->bias);
    const Team everyone{thread_count()};
    prefetch([&] {
      for (const U32 column : own_columns(everyone, product.k, 4)) {
        (void)gain_->load(column, 4);
        if (bias_) (void)bias_->load(column, 4);
      }
    });
    for (int row = 0; row < product.m; ++row) {
      norms_.emplace_back((*x_)[row], task.norm->spec, everyone, lanes_for(product.k));
    }
  }

  [[nodiscard]] F32 load(int row, U32 column) const {
    if (prologue_) return compute(row, column);
    const F32 x = (*x_)[row].load(column, 4);
    if (!gain_) return x;
    const F32 scaled = norms_[row](x) * gain_->load(column, 4);
    return bias_ ? scaled + bias_->load(column, 4) : scaled;
  }

 private:
  [[nodiscard]] F32 compute(int row, U32 column) const {
    const int lanes = lanes_for(product_.k);
    std::vector<F32> parts;
    for (int i = 0; i < 4; i += lanes) {
      const U32 index =
          (batch_ * product_.m + row) * product_.k + min(column + i, product_.k - lanes);
      parts.push_back(select(column + i < product_.k, F32(prologue_->value(index, lanes)), 0.0F));
    }
    return F32::of(parts);
  }

  const Product& product_;
  U32 batch_;
  std::optional<FormulaCode> prologue_;
  std::optional<Operand> x_, gain_, bias_;
  std::vector<RowNorm> norms_;
};

/// A chunk of x in shared memory. The i-th vectors of all runs lie together, so that neighbouring
/// threads read neighbouring vectors; the odd pitch spreads the writes over the banks as well.
class SharedRows {
 public:
  SharedRows(const GemvPlan& plan, int rows)
      : rows_(rows),
        vectors_(plan.run / 4),
        runs_(plan.runs()),
        memory_("rows", {Element::F32, 4}, rows * vectors_ * pitch()) {}

  void fill(const LeftRows& left, U32 first) const {
    for (const U32 column : own_columns({thread_count()}, runs_ * vectors_ * 4, 4)) {
      for (int row = 0; row < rows_; ++row) {
        const F32 four = left.load(row, first + column);
        const U32 vector = column / 4;
        when(vector < runs_ * vectors_,
             [&] { memory_.store(place(row, vector % vectors_, vector / vectors_), four); });
      }
    }
  }

  [[nodiscard]] std::vector<F32> load(int row, U32 run) const {
    std::vector<F32> x(vectors_);
    for (int i = 0; i < vectors_; ++i) x[i] = F32(memory_.load(place(row, i, run)));
    return x;
  }

 private:
  [[nodiscard]] int pitch() const { return runs_ | 1; }
  [[nodiscard]] U32 place(int row, U32 vector, U32 run) const {
    return (vector + row * vectors_) * pitch() + run;
  }

  int rows_, vectors_, runs_;
  Shared memory_;
};

/// For each of a team's columns, the dot product of the run of weights at `depth` with a run of x.
using Dot = std::function<F32(const std::vector<F32>&)>;
std::vector<Dot> load_runs(const Product& product, const GemvPlan& plan, const Operand& weights,
                           U32 first_output, U32 depth) {
  std::vector<Dot> dots;
  if (product.packing) {
    for (int i = 0; i < plan.outputs; ++i) {
      const Operand row = weights[first_output + i];
      const PackedUnit unit(product.packing->format,
                            PackedUnit::fetch(*product.packing, row, depth / plan.run));
      dots.emplace_back([unit](const std::vector<F32>& x) { return unit.dot(x); });
    }
    return dots;
  }
  for (auto& run : weights.transposed().load_patch(first_output, plan.outputs, depth, plan.run)) {
    dots.emplace_back([run](const std::vector<F32>& x) {
      F32 sum = run[0] * x[0][0];
      for (int j = 1; j < std::ssize(run); ++j) sum = sum + run[j] * x[j / 4][j % 4];
      return sum;
    });
  }
  return dots;
}

void gemv_kernel(Kernel& k, const Task& task, const Product& product) {
  const GemvPlan plan(product, k.device());
  const Team team = plan.team;
  const int per_group = kThreads / team.size * plan.outputs;
  const std::int64_t groups = ceil_div<std::int64_t>(product.n, per_group);
  const Rows batches = k.rows(product.batch);
  const U32 group = k.launch(batches.count() * groups, kThreads);
  const U32 batch = group / groups + batches.begin;
  const U32 first_output = group % groups * per_group + thread() / team.size * plan.outputs;
  const Operand weights =
      k.operand("weights", product.b, Reach::OwnRows).within(product.batch_axes, batch);
  const FormulaCode epilogue(k, *task.epilogue);
  const auto runs_at = [&](U32 first, int step) {
    const U32 depth = first + (team.member() + step * team.size) * plan.run;
    return load_runs(product, plan, weights, first_output, depth);
  };
  const auto prefetch_chunk = [&](U32 first) {
    prefetch([&] {
      for (int step = 0; step < plan.steps; ++step) runs_at(first, step);
    });
  };

  // The team's results are numbered by row and then by column, and dealt to its members.
  const int results = static_cast<int>(product.m) * plan.outputs;
  const auto column_of = [&](U32 result) { return first_output + result % plan.outputs; };
  const auto index_of = [&](U32 result) {
    const U32 row = batch * product.m + min(result, results - 1) / plan.outputs;
    return row * product.n + min(column_of(result), product.n - 1);
  };

  const bool one_chunk = product.k <= plan.chunk();
  if (one_chunk) prefetch_chunk(0);
  epilogue.prefetch(index_of(team.member()), 1);
  const LeftRows left(k, task, product, batch);
  const SharedRows shared(plan, static_cast<int>(product.m));

  std::vector<Var<F32>> sums;
  sums.reserve(results);
  for (int i = 0; i < results; ++i) sums.emplace_back("total", 0.0F);
  loop(0, product.k, plan.chunk(), [&](U32 first) {
    prefetch_chunk(first);
    if (!one_chunk) barrier();
    shared.fill(left, first);
    barrier();
    for (int step = 0; step < plan.steps; ++step) {
      const std::vector<Dot> dots = runs_at(first, step);
      for (int row = 0; row < product.m; ++row) {
        const std::vector<F32> x = shared.load(row, team.member() + step * team.size);
        for (int i = 0; i < plan.outputs; ++i) sums[(row * plan.outputs) + i] += dots[i](x);
      }
    }
  });

  const std::vector<F32> totals = team.sums({sums.begin(), sums.end()});
  for (int first = 0; first < results; first += team.size) {
    const U32 own = team.member() + first;
    F32 result = totals[first];
    for (int i = first + 1; i < std::min(first + team.size, results); ++i) {
      result = select(equal(own, i), totals[i], result);
    }
    when(own < results && column_of(own) < product.n,
         [&] { epilogue.finish(index_of(own), result); });
  }
}

}  // namespace

void lower_gemv(Lowering& lowering, const Task& task) {
  const Product product(task);
  const std::string before = task.prologue ? "map, " : "";
  lowering.add(concat(task.norm ? "norm, " : before, "gemv ", product.describe(),
                      describe_epilogue(*task.epilogue)),
               product.flops(), [&](Kernel& k) { gemv_kernel(k, task, product); });
}

}  // namespace weft::gpu
