#include "gpu/kernels/gemv.h"

#include "gpu/kernels/formula.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/left_rows.h"
#include "gpu/kernels/packed.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// A chunk of x in shared memory. The i-th vectors of all runs lie together, so that neighbouring
/// threads read neighbouring vectors; the odd pitch spreads the writes over the banks as well.
class SharedRows {
 public:
  SharedRows(const GemvPlan& plan, int rows)
      : rows_(rows),
        runs_(plan.runs()),
        in_bytes_(plan.method == Method::Bytes),
        vectors_(in_bytes_ ? 4 : plan.vectors()),
        memory_("rows", {in_bytes_ ? Element::U32 : Element::F32, 4}, rows * vectors_ * pitch()) {
    if (in_bytes_) factors_.emplace("factors", Type{Element::U32, 2}, rows * runs_ * 2);
  }

  void fill(const LeftRows& left, U32 first) const {
    if (in_bytes_) return fill_bytes(left, first);
    for (const U32 column : own_columns({thread_count()}, runs_ * vectors_ * 4, 4)) {
      for (int row = 0; row < rows_; ++row) {
        const F32 four = left.load(row, first + column);
        const U32 vector = column / 4;
        when(vector < runs_ * vectors_,
             [&] { memory_.store(place(row, vector % vectors_, vector / vectors_), four); });
      }
    }
  }

  /// A run as floats. In bytes it is the upper and the lower bytes of each half, and then each
  /// half's scale with the sum of its levels.
  [[nodiscard]] std::vector<Expr> load(int row, U32 run) const {
    std::vector<Expr> x(vectors_);
    for (int i = 0; i < vectors_; ++i) x[i] = memory_.load(place(row, i, run));
    for (int half = 0; in_bytes_ && half < 2; ++half) {
      x.push_back(factors_->load(run + (2 * row + half) * runs_));
    }
    return x;
  }

 private:
  /// A thread rounds half a unit, so that it needs nothing from the others.
  void fill_bytes(const LeftRows& left, U32 first) const {
    loop(thread(), 2 * runs_, thread_count(), [&](U32 group) {
      for (int row = 0; row < rows_; ++row) {
        std::vector<F32> quads(4);
        for (int i = 0; i < 4; ++i) quads[i] = left.load(row, first + group * 16 + 4 * i);
        const TwoByteGroup bytes(quads);
        memory_.store(place(row, group % 2 * 2, group / 2), U32::of(bytes.upper));
        memory_.store(place(row, group % 2 * 2 + 1, group / 2), U32::of(bytes.lower));
        factors_->store(group / 2 + (group % 2 + 2 * row) * runs_,
                        U32::of({U32::from_bits(bytes.scale), U32::from_bits(bytes.sum())}));
      }
    });
  }

  [[nodiscard]] int pitch() const { return runs_ | 1; }
  [[nodiscard]] U32 place(int row, U32 vector, U32 run) const {
    return (vector + row * vectors_) * pitch() + run;
  }

  int rows_, runs_;
  bool in_bytes_;
  int vectors_;
  Shared memory_;
  std::optional<Shared> factors_;
};

/// The dot product of a unit with a run of x in bytes, as `SharedRows` gives it.
F32 dot_in_bytes(const quant::Format& format, const PackedUnit& unit, const std::vector<Expr>& x) {
  std::optional<F32> total;
  for (int half = 0; half < 2; ++half) {
    const auto with_products = [&](I32 sum, Expr bytes) {
      for (int i = 0; i < 4; ++i) {
        sum = dot_bytes(unit.biased_bytes((4 * half) + i), U32(bytes)[i]) + sum;
      }
      return sum;
    };
    const F32 scale = F32::from_bits(U32(x[4 + half])[0]);
    const I32 levels = I32::from_bits(U32(x[4 + half])[1]);
    I32 sum = with_products(0, x[2 * half]) * 256;
    if (const int bias = PackedUnit::byte_bias(format); bias != 0) sum = sum + levels * -bias;
    sum = with_products(sum, x[(2 * half) + 1]);

    F32 own = unit.scale(half) * F32::from(sum);
    if (has_offsets(format)) own = unit.offset(half) * F32::from(levels) + own;
    total = total ? own * scale + *total : own * scale;
  }
  return *total;
}

/// For each of a team's columns, the dot product of the run of weights at `depth` with a run of x.
using Dot = std::function<F32(const std::vector<Expr>&)>;
std::vector<Dot> load_runs(const Product& product, const GemvPlan& plan, const Operand& weights,
                           U32 first_output, U32 depth) {
  std::vector<Dot> dots;
  if (product.packing) {
    const quant::Format& format = product.packing->format;
    for (int i = 0; i < plan.outputs; ++i) {
      const Operand row = weights[first_output + i];
      const PackedUnit unit(format, PackedUnit::fetch(*product.packing, row, depth / plan.run));
      dots.emplace_back([&, unit](const std::vector<Expr>& x) {
        if (plan.method == Method::Bytes) return dot_in_bytes(format, unit, x);
        return unit.dot(std::vector<F32>(x.begin(), x.end()));
      });
    }
    return dots;
  }
  for (auto& run : weights.transposed().load_patch(first_output, plan.outputs, depth, plan.run)) {
    dots.emplace_back([run](const std::vector<Expr>& x) {
      F32 sum = run[0] * F32(x[0])[0];
      for (int j = 1; j < std::ssize(run); ++j) sum = sum + run[j] * F32(x[j / 4])[j % 4];
      return sum;
    });
  }
  return dots;
}

void gemv_kernel(Kernel& k, const Task& task, const Product& product, const GemvPlan& plan) {
  const Team team = plan.team;
  const int per_group = plan.threads / team.size * plan.outputs;
  const std::int64_t groups = ceil_div<std::int64_t>(product.n, per_group);
  const Rows batches = k.rows(product.batch);
  const U32 group = k.launch(batches.count() * groups, plan.threads);
  const U32 batch = group / groups + batches.begin;
  const U32 first_output = group % groups * per_group + thread() / team.size * plan.outputs;
  const Operand weights =
      product.experts
          ? k.operand("weights", product.experts->matrices,
                      Reach::Sparse)[k.operand("ids", product.experts->selection).load_bits(batch)]
          : k.operand("weights", product.b, Reach::OwnRows).within(product.batch_axes, batch);
  const FormulaCode epilogue(k, *task.epilogue);
  const auto runs_at = [&](U32 first, U32 step) {
    const U32 depth = first + (team.member() + step * team.size) * plan.run;
    return load_runs(product, plan, weights, first_output, depth);
  };
  const auto prefetch_round = [&](U32 first, U32 first_step) {
    prefetch([&] {
      for (int step = 0; step < plan.steps; ++step) runs_at(first, first_step + step);
    });
  };

  const TeamResults results(product, plan, batch, first_output);
  const bool one_chunk = product.k <= plan.chunk();
  if (one_chunk) prefetch_round(0, 0);
  results.prefetch(epilogue);
  const LeftRows left(k, task, product, batch);
  const SharedRows shared(plan, static_cast<int>(product.m));

  std::vector<Var<F32>> sums = results.zeros();
  const auto add_round = [&](U32 first, U32 first_step) {
    prefetch_round(first, first_step);
    for (int i = 0; i < plan.steps; ++i) {
      const U32 step = first_step + i;
      const std::vector<Dot> dots = runs_at(first, step);
      for (int row = 0; row < product.m; ++row) {
        const std::vector<Expr> x = shared.load(row, team.member() + step * team.size);
        for (int j = 0; j < plan.outputs; ++j) sums[(row * plan.outputs) + j] += dots[j](x);
      }
    }
  };
  loop(0, product.k, plan.chunk(), [&](U32 first) {
    prefetch_round(first, 0);
    if (!one_chunk) barrier();
    shared.fill(left, first);
    barrier();
    // The first round stands outside the loop, since its loads are already under way.
    add_round(first, 0);
    if (plan.rounds == 1) return;
    loop(plan.steps, plan.rounds * plan.steps, plan.steps,
         [&](U32 step) { add_round(first, step); });
  });
  results.finish(epilogue, sums);
}

}  // namespace

std::vector<Var<F32>> TeamResults::zeros() const {
  std::vector<Var<F32>> sums;
  sums.reserve(count());
  for (int i = 0; i < count(); ++i) sums.emplace_back("total", 0.0F);
  return sums;
}

U32 TeamResults::index_of(U32 result) const {
  const U32 row = batch_ * product_.m + min(result, count() - 1) / plan_.outputs;
  return row * product_.n + min(column_of(result), product_.n - 1);
}

void TeamResults::finish(const FormulaCode& epilogue, const std::vector<Var<F32>>& sums) const {
  const Team team = plan_.team;
  const std::vector<F32> totals = team.sums({sums.begin(), sums.end()});
  for (int first = 0; first < count(); first += team.size) {
    const U32 own = team.member() + first;
    F32 result = totals[first];
    for (int i = first + 1; i < std::min(first + team.size, count()); ++i) {
      result = select(equal(own, i), totals[i], result);
    }
    when(own < count() && column_of(own) < product_.n,
         [&] { epilogue.finish(index_of(own), result); });
  }
}

void lower_gemv(Lowering& lowering, const Task& task) {
  const Product product(task);
  const std::string before = task.prologue ? "map, " : "";
  const std::string name = concat(task.norm ? "norm, " : before, "gemv ", product.describe());
  // Reading a weight takes about as long as 64 operations.
  Choice choice{.problem = concat(name, ops::describe(product.leeway)),
                .kind = concat("gemv", ops::describe(product.leeway)),
                .work = 64 * static_cast<double>(product.batch * product.n * product.k),
                .streams = true,
                .typical_inputs = [&] { return product.typical_inputs(); }};
  for (const GemvPlan& plan : gemv_plans(product, lowering.device())) {
    const std::string kernel = concat(name, plan.method == Method::Bytes ? " int8" : "",
                                      describe_epilogue(*task.epilogue));
    choice.variants.push_back({plan.describe(), plan.method, [&, plan, kernel](Lowering& into) {
                                 if (plan.rounds_first)
                                   return add_rounded_gemv(into, kernel, task, product, plan);
                                 into.add(kernel, product.flops(),
                                          [&](Kernel& k) { gemv_kernel(k, task, product, plan); });
                               }});
  }
  lowering.choose(choice);
}

}  // namespace weft::gpu
