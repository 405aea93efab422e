#include "gpu/kernels/formula.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/order.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

using ops::Reduction;

constexpr int kThreads = 256;
/// Enough to fill a large GPU.
constexpr std::int64_t kBusyThreads = 1 << 17;

/// How [outer, length, inner] is dealt out: a team for each output, or for each `lanes`
/// neighbouring ones. Where that leaves the GPU idle the length is cut into parts, for a second
/// pass to combine.
struct ReducePlan {
  std::int64_t outer, length, inner;
  int lanes;
  Team team;
  std::int64_t part_length;

  ReducePlan(const Shape& shape, Reduction reduction, std::int64_t element_bytes,
             const Capabilities& device)
      : outer(shape[0]),
        length(shape[1]),
        inner(shape[2]),
        lanes(reduction == Reduction::ArgMax ? 1 : lanes_for(inner == 1 ? length : inner)),
        part_length(length) {
    const std::int64_t steps = length / lanes_along();
    const int across = inner == 1 ? 1 : power_of_two(columns(), 8);
    team.size = power_of_two(steps / 4, kThreads / across);
    team.stride = inner == 1 ? 1 : kThreads / team.size;
    if (reduction == Reduction::ArgMax) return;

    std::int64_t parts = kBusyThreads / (outer * columns() * team.size);
    parts = steps > 32 * team.size ? std::clamp<std::int64_t>(parts, 1, steps / team.size / 8) : 1;
    if (outer == 1) {
      const auto pages = ceil_div<std::int64_t>(length * inner * element_bytes, page_bytes(device));
      parts = std::max(parts, std::min(pages, steps / 2));
    }
    part_length = round_up(ceil_div(length, parts), lanes_along());
  }

  [[nodiscard]] int lanes_along() const { return inner == 1 ? lanes : 1; }
  [[nodiscard]] int lanes_across() const { return inner == 1 ? 1 : lanes; }
  [[nodiscard]] std::int64_t columns() const { return inner / lanes_across(); }
  [[nodiscard]] std::int64_t parts() const { return ceil_div(length, part_length); }

  /// The items, numbered over [outer, parts, columns], of this dispatch.
  [[nodiscard]] Rows items(Kernel& k) const {
    if (outer > 1) {
      const Rows rows = k.rows(outer);
      return {rows.begin * parts() * columns(), rows.end * parts() * columns()};
    }
    const Rows rows = k.rows(length, part_length);
    return {rows.begin / part_length * columns(), ceil_div(rows.end, part_length) * columns()};
  }
};

/// The element at a position of this team's part.
using Source = std::function<Expr(U32)>;

Expr total(const ReducePlan& plan, const Source& source, U32 count) {
  Var<Expr> sum("total", literal(source(0).type(), 0));
  spread(plan.team, plan.part_length, plan.lanes_along(), [&](U32 i) {
    const Expr value = source(i);
    sum = apply(Code::Add, sum, choose(i < count, value, literal(value.type(), 0)));
  });
  return sum;
}

Expr across_team(const ReducePlan& plan, Code combine, Expr own) {
  return plan.team.reduce(combine, plan.inner == 1 ? fold_lanes(combine, own) : own);
}

I32 first_index_of(const ReducePlan& plan, const Source& source, Expr wanted) {
  Var<U32> first("first", plan.length - 1);
  spread(plan.team, plan.length, 1, [&](U32 i) {
    first = select(Bool(apply(Code::Equal, source(i), wanted)), min(i, first), first);
  });
  return I32::from(plan.team.reduce(Code::Min, first.get()));
}

/// The largest or smallest element, or the index of the largest. A NaN always wins.
Expr extreme(const ReducePlan& plan, const Source& source, Reduction reduction) {
  const bool is_min = reduction == Reduction::Min;
  const Code combine = is_min ? Code::Min : Code::Max;
  const NanIs nan = is_min ? NanIs::Smallest : NanIs::Largest;
  const Source keys = [&](U32 i) { return order_key(source(i), nan); };
  const Expr first = source(0);
  Var<Expr> best("best", order_key(first, nan));
  spread(plan.team, plan.part_length, plan.lanes_along(),
         [&](U32 i) { best = apply(combine, best, keys(i)); });
  const Expr key = across_team(plan, combine, best);
  if (reduction == Reduction::ArgMax) return first_index_of(plan, keys, key);
  return from_order_key(key, first.type().element);
}

void reduce_kernel(Kernel& k, const ReducePlan& plan, Reduction reduction,
                   const compiler::Formula& input, const View& output) {
  const TeamItem item = launch_teams(k, plan.items(k), plan.team, kThreads);
  const FormulaCode elements(k, input);
  const Operand result =
      k.operand("result", output, plan.outer > 1 ? Reach::OwnRows : Reach::Whole);

  const U32 column = item.index % plan.columns() * plan.lanes_across();
  const U32 begin = item.index / plan.columns() % plan.parts() * plan.part_length;
  const U32 row = item.index / (plan.columns() * plan.parts());
  const U32 end = min(begin + plan.part_length, plan.length);
  const Source source = [&](U32 i) {
    const U32 position = min(begin + min(i, plan.part_length - plan.lanes_along()),
                             plan.length - plan.lanes_along());
    return elements.value((row * plan.length + position) * plan.inner + column, plan.lanes);
  };

  const Expr value = reduction == Reduction::Sum
                         ? across_team(plan, Code::Add, total(plan, source, end - begin))
                         : extreme(plan, source, reduction);
  result.only_if(item.live && equal(plan.team.member(), 0))
      .store(item.index * plan.lanes_across(), value);
}

void reduce_formula(Lowering& lowering, Reduction reduction, const Shape& shape,
                    const compiler::Formula& input, const View& output) {
  std::size_t widest = sizeof(float);
  for (const compiler::Term& term : input.terms) widest = std::max(widest, size_of(term.dtype));
  const ReducePlan plan(shape, reduction, static_cast<std::int64_t>(widest), lowering.device());
  const View target = plan.parts() == 1
                          ? output
                          : lowering.scratch(output.dtype, {plan.outer, plan.parts(), plan.inner});
  lowering.add(concat("reduce ", shape, describe_epilogue(input)), static_cast<double>(input.count),
               [&](Kernel& k) { reduce_kernel(k, plan, reduction, input, target); });
  if (plan.parts() > 1) reduce_view(lowering, reduction, target, output);
}

}  // namespace

void reduce_view(Lowering& lowering, Reduction reduction, const View& input, const View& output) {
  const compiler::Term load{
      .kind = compiler::Term::Kind::Load, .dtype = input.dtype, .view = input};
  reduce_formula(lowering, reduction, input.shape, {input.count(), {load}, {}}, output);
}

void lower_reduce(Lowering& lowering, const Task& task) {
  reduce_formula(lowering, task.op->as<ops::Reduce>()->reduction, task.inputs[0].shape,
                 *task.prologue, task.outputs[0]);
}

}  // namespace weft::gpu
