// Choosing each token's experts, and sorting the pairs by expert. Neither needs atomics, so both
// give the same order every time.

#include "gpu/kernels/kernels.h"
#include "gpu/kernels/order.h"
#include "gpu/kernels/work.h"
#include "ops/experts.h"

namespace weft::gpu {
namespace {

/// A team to a token, with the logits in its registers. Each round takes the largest that is left,
/// and among equals the earliest.
void route_kernel(Kernel& k, const Task& task) {
  const auto& op = *task.op->as<ops::Route>();
  const auto experts = static_cast<int>(task.inputs[0].shape[1]);
  const Team team{power_of_two(std::max(experts / 8, 32), 256)};
  const TeamItem row = launch_teams(k, k.rows(task.inputs[0].shape[0]), team, team.size);
  const Operand logits = k.operand("logits", task.inputs[0], Reach::OwnRows)[row.index];
  const auto expert_of = [&](std::size_t i) { return thread() + i * team.size; };
  const auto logit_of = [&](std::size_t i) { return logits.load(expert_of(i)); };
  std::vector<Var<U32>> ranks;
  std::vector<I32> keys;
  F32 own_peak = kLowest;
  for (int i = 0; i * team.size < experts; ++i) {
    ranks.emplace_back("rank", U32(op.count));
    keys.emplace_back(order_key(logit_of(i)));
    own_peak = max(own_peak, select(expert_of(i) < experts, logit_of(i), kLowest));
  }
  loop(0, op.count, 1, [&](U32 rank) {
    I32 own_key = std::numeric_limits<std::int32_t>::min();
    U32 own_expert = experts;
    for (std::size_t i = ranks.size(); i-- > 0;) {
      const Bool wins =
          expert_of(i) < experts && equal(ranks[i].get(), op.count) && keys[i] >= own_key;
      own_key = select(wins, keys[i], own_key);
      own_expert = select(wins, expert_of(i), own_expert);
    }
    const I32 largest(team.reduce(Code::Max, own_key));
    const U32 chosen(team.reduce(Code::Min, select(equal(own_key, largest), own_expert, experts)));
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      ranks[i] = select(equal(expert_of(i), chosen), rank, ranks[i].get());
    }
  });
  const F32 peak = team.max(own_peak);
  F32 own_mass = 0.0F;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const Bool counts =
        expert_of(i) < experts && (op.normalizes ? ranks[i].get() < op.count : Bool(true));
    own_mass = own_mass + select(counts, exp(logit_of(i) - peak), 0.0F);
  }
  const F32 mass = team.sum(own_mass);
  for (int which = 0; which < 2; ++which) {
    if (!task.outputs[which].exists()) continue;
    const Operand result =
        k.operand(which == 0 ? "weights" : "ids", task.outputs[which], Reach::OwnRows)[row.index];
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      result.only_if(expert_of(i) < experts)
          .store(ranks[i],
                 which == 0 ? Expr(exp(logit_of(i) - peak) / mass) : I32::from(expert_of(i)));
    }
  }
}

/// A workgroup to an expert, and a stretch of the pairs to each thread. A thread's pairs of that
/// expert go after all pairs of earlier experts, and after those that earlier threads have found.
void group_kernel(Kernel& k, const Task& task, const std::array<View, 3>& outputs) {
  constexpr int kThreads = 256;
  const std::int64_t pairs = task.inputs[0].count();
  const int lanes = lanes_for(pairs);
  const std::int64_t stretch =
      round_up<std::int64_t>(ceil_div<std::int64_t>(pairs, kThreads), lanes);
  const Rows experts = k.rows(outputs[2].count());
  const U32 expert = k.launch(experts.count(), kThreads) + experts.begin;
  const Operand ids = k.operand("ids", task.inputs[0]);
  const Operand order = k.operand("order", outputs[0]);
  const Operand places = k.operand("places", outputs[1]);
  const auto for_each_pair = [&](const std::function<void(U32, U32)>& body) {
    loop(0, stretch, lanes, [&](U32 offset) {
      const U32 first = thread() * stretch + offset;
      const U32 some = U32::from_bits(ids.load_any(first, lanes));
      for (int i = 0; i < lanes; ++i) body(first + i, select(first < pairs, some[i], ~0U));
    });
  };

  Var<U32> earlier("earlier", 0);
  Var<U32> found("found", 0);
  for_each_pair([&](U32, U32 id) {
    earlier += U32::from(id < expert);
    found += U32::from(equal(id, expert));
  });
  const Shared counts("counts", {Element::U32, 1}, kThreads);
  counts.store(thread(), found.get());
  const U32 start(Team{kThreads}.reduce(Code::Add, earlier.get()));
  barrier();
  k.operand("starts", outputs[2]).only_if(equal(thread(), 0)).store(expert, I32::from(start));

  when(found.get() > 0, [&] {
    Var<U32> place("place", start);
    loop(0, thread(), 1, [&](U32 other) { place += U32(counts.load(other)); });
    for_each_pair([&](U32 pair, U32 id) {
      when(equal(id, expert), [&] {
        order.store(place, I32::from(pair));
        places.store(pair, I32::from(place.get()));
        place += 1;
      });
    });
  });
}

}  // namespace

void lower_route(Lowering& lowering, const Task& task) {
  const View& logits = task.inputs[0];
  lowering.add(concat("route ", logits.shape),
               static_cast<double>(logits.count() * logits.shape[1]),
               [&](Kernel& k) { route_kernel(k, task); });
}

void lower_group_by_expert(Lowering& lowering, const Task& task) {
  std::array<View, 3> outputs;
  std::ranges::transform(task.outputs, outputs.begin(), [&](const View& view) {
    return view.exists() ? view : lowering.scratch(view.dtype, view.shape);
  });
  lowering.add(concat("group by expert ", task.inputs[0].shape),
               static_cast<double>(task.inputs[0].count() * outputs[2].count()),
               [&](Kernel& k) { group_kernel(k, task, outputs); });
}

}  // namespace weft::gpu
