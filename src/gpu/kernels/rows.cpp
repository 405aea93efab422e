#include "gpu/kernels/formula.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/search.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// Sorts the ids, stably, by counting for each how many belong before it. That is quadratic, but it
/// needs no atomics and is a small share of any step with that many tokens.
void sort_ids(Kernel& k, const View& ids_view, const View& sorted_view) {
  const std::int64_t count = ids_view.count();
  const int lanes = lanes_for(count);
  const Team team{power_of_two(count / 64, 32)};
  const TeamItem item = launch_teams(k, {0, count}, team, 256);
  const Operand ids = k.operand("ids", ids_view);
  const Operand sorted = k.operand("sorted", sorted_view);

  const U32 own = ids.load_bits(item.index);
  Var<U32> before("before", 0);
  spread(team, count, lanes, [&](U32 first) {
    const U32 others = U32::from_bits(ids.load_any(first, lanes));
    for (int i = 0; i < lanes; ++i) {
      const Bool ahead = others[i] < own || (equal(others[i], own) && first + i < item.index);
      before += U32::from(ahead && first < count);
    }
  });
  const U32 place(team.reduce(Code::Add, before.get()));
  sorted.only_if(item.live && equal(team.member(), 0)).store(place * 2, U32::of({own, item.index}));
}

/// Where each row's updates start in the sorted list, and where the last row's end.
void find_starts(Kernel& k, const View& sorted_view, const View& starts) {
  const TeamItem row = launch_elements(k, starts.count(), 1);
  const Operand sorted = k.operand("sorted", sorted_view);
  const U32 start = partition_point(
      sorted.size(0), [&](U32 place) { return sorted[place].load_bits(0) < row.index; });
  k.operand("starts", starts, Reach::OwnRows).only_if(row.live).store(row.index, start);
}

}  // namespace

void lower_take_rows(Lowering& lowering, const Task& task) {
  const Shape& shape = task.outputs[0].shape;
  lowering.add(concat("take rows ", shape, describe_epilogue(*task.epilogue)), 0, [&](Kernel& k) {
    const int lanes = lanes_for(shape[1]);
    const TeamItem item = launch_elements(k, task.epilogue->count, lanes);
    const Operand table = k.operand("table", task.inputs[0], Reach::Sparse);
    const Operand ids = k.operand("ids", task.inputs[1]);
    const FormulaCode epilogue(k, *task.epilogue);
    const Operand row = table[ids.load_bits(item.index / shape[1])];
    when(item.live,
         [&] { epilogue.finish(item.index, row.load_any(item.index % shape[1], lanes)); });
  });
}

void lower_sum_rows(Lowering& lowering, const Task& task) {
  const Shape& shape = task.outputs[0].shape;
  const std::int64_t count = task.inputs[0].count();
  const View sorted_view = lowering.scratch(DType::U32, {count, 2});
  const View starts_view = lowering.scratch(DType::U32, {shape[0] + 1});
  lowering.add(concat("sort ids ", count), 0,
               [&](Kernel& k) { sort_ids(k, task.inputs[0], sorted_view); });
  lowering.add(concat("find rows ", shape[0]), 0,
               [&](Kernel& k) { find_starts(k, sorted_view, starts_view); });

  lowering.add(concat("sum rows ", shape, describe_epilogue(*task.epilogue)), 0, [&](Kernel& k) {
    constexpr int kUnroll = 4;
    const int lanes = lanes_for(shape[1]);
    const TeamItem item = launch_elements(k, task.epilogue->count, lanes);
    const Operand sorted = k.operand("sorted", sorted_view);
    const Operand starts = k.operand("starts", starts_view);
    const Operand updates = k.operand("updates", task.inputs[1]);
    const FormulaCode epilogue(k, *task.epilogue);

    const U32 row = item.index / shape[1];
    const U32 end = starts.load_bits(row + 1);
    Var<Expr> sum("total", literal({element_of(updates.dtype()), lanes}, 0));
    loop(starts.load_bits(row), end, kUnroll, [&](U32 place) {
      for (int i = 0; i < kUnroll; ++i) {
        const Operand update = updates[sorted[place + i].load_bits(1)].only_if(place + i < end);
        const Expr term = update.load_any(item.index % shape[1], lanes);
        sum = apply(Code::Add, sum, term);
      }
    });
    when(item.live, [&] { epilogue.finish(item.index, sum.get()); });
  });
}

}  // namespace weft::gpu
