// Choosing each token's experts, and sorting the pairs by expert. Both count instead of exchanging
// elements, so they need no atomics and give the same order every time.

#include "gpu/kernels/kernels.h"
#include "gpu/kernels/order.h"
#include "gpu/kernels/work.h"
#include "ops/experts.h"

namespace weft::gpu {
namespace {

/// A workgroup to a token, and a thread to an expert, whose rank is the number that go before it.
void route_kernel(Kernel& k, const Task& task) {
  const auto& op = *task.op->as<ops::Route>();
  const auto experts = static_cast<int>(task.inputs[0].shape[1]);
  const Team team{power_of_two(std::max(experts, 32), 256)};
  const TeamItem row = launch_teams(k, k.rows(task.inputs[0].shape[0]), team, team.size);
  const Operand logits = k.operand("logits", task.inputs[0], Reach::OwnRows)[row.index];

  constexpr std::int32_t kBelowAll = std::numeric_limits<std::int32_t>::min();
  const int quads = ceil_div(experts, 4);
  const Shared keys("keys", {Element::I32, 4}, quads);
  loop(thread(), quads, team.size, [&](U32 quad) {
    const I32 own(order_key(logits.load(quad * 4, 4)));
    keys.store(quad, select(count_from(quad * 4, 4) < experts, own, kBelowAll));
  });
  barrier();

  std::vector<Var<U32>> ranks;
  for (int first = 0; first < experts; first += team.size) ranks.emplace_back("rank", 0);
  const auto expert_of = [&](std::size_t i) { return thread() + i * team.size; };
  const auto logit_of = [&](std::size_t i) { return logits.load(expert_of(i)); };
  F32 own_peak = kLowest;
  std::vector<I32> own_keys;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    own_peak = max(own_peak, select(expert_of(i) < experts, logit_of(i), kLowest));
    own_keys.emplace_back(order_key(logit_of(i)));
  }
  spread({}, quads, 1, [&](U32 quad) {
    const I32 others(keys.load(min(quad, quads - 1)));
    for (std::size_t i = 0; i < ranks.size(); ++i) {
      const I32 own = own_keys[i];
      // Among equals, the earlier expert goes first.
      const I32 bar = select(count_from(quad * 4, 4) < expert_of(i), own - 1, own);
      ranks[i] += select(quad < quads, U32(fold_lanes(Code::Add, U32::from(others > bar))), 0);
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
  const U32 expert = k.launch(outputs[2].count(), kThreads);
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
