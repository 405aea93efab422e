#include "gpu/kernels/kernels.h"
#include "gpu/kernels/work.h"
#include "ops/loss.h"

namespace weft::gpu {
namespace {

/// A team per row. One pass keeps a running maximum and the sum of exponentials below it; a second
/// writes the slopes. Teams are large so that the rows in progress stay in the cache between them.
void cross_entropy_kernel(Kernel& k, const Task& task) {
  const auto& op = *task.op->as<ops::CrossEntropy>();
  const std::int64_t width = task.inputs[0].shape[1];
  const int lanes = lanes_for(width);
  const Team team{power_of_two(width / lanes / 8, most_threads(k.device()))};
  const TeamItem row =
      launch_teams(k, k.rows(task.inputs[0].shape[0]), team, std::max(team.size, 128));
  const Operand logits = k.operand("logits", task.inputs[0], Reach::OwnRows)[row.index];
  const U32 wanted = k.operand("targets", task.inputs[1], Reach::OwnRows).load_bits(row.index);
  const Bool counts = wanted < op.classes;
  // Halves are read eight at a time, and only the last vectors of a row can hold padding.
  const int run = width % 8 == 0 ? 8 : lanes;
  const auto logits_at = [&](U32 i) {
    std::vector<Var<F32>> parts;
    for (const F32 part : logits.load_run(i, run)) parts.emplace_back("logits", part);
    when(op.classes < i + run, [&] {
      for (std::size_t j = 0; j < parts.size(); ++j) {
        parts[j] = select(count_from(i + j * lanes, lanes) < op.classes, parts[j], kLowest);
      }
    });
    return std::vector<F32>(parts.begin(), parts.end());
  };
  const auto for_each_run = [&](const std::function<void(U32, const std::vector<F32>&)>& body) {
    constexpr int kInFlight = 4;
    const int step = team.size * run;
    loop(0, width, kInFlight * step, [&](U32 first) {
      const auto index = [&](int i) { return first + team.member() * run + i * step; };
      const auto count =
          static_cast<int>(std::min<std::int64_t>(kInFlight, ceil_div<std::int64_t>(width, step)));
      prefetch([&] {
        for (int i = 0; i < count; ++i) (void)logits.load_run(index(i), run);
      });
      for (int i = 0; i < count; ++i) body(index(i), logits_at(index(i)));
    });
  };

  Var<F32> peak("peak", kLowest);
  Var<F32> mass("mass", 0.0F);
  for_each_run([&](U32, const std::vector<F32>& parts) {
    F32 higher = peak;
    for (const F32 part : parts) higher = max(higher, F32(fold_lanes(Code::Max, part)));
    F32 sum = mass * exp(peak - higher);
    for (const F32 part : parts) sum = sum + lane_sum(exp(part - higher));
    mass = sum;
    peak = higher;
  });
  const F32 row_peak = team.max(peak);
  const F32 row_mass = team.sum(mass * exp(peak - row_peak));

  if (task.outputs[0].exists()) {
    k.operand("losses", task.outputs[0], Reach::OwnRows)
        .only_if(row.live && equal(team.member(), 0))
        .store(row.index, select(counts, log(row_mass) + (row_peak - logits.load(wanted)), 0.0F));
  }
  if (!task.outputs[1].exists()) return;
  const Operand slopes =
      k.operand("slopes", task.outputs[1], Reach::OwnRows)[row.index].only_if(row.live);
  const F32 inverse_mass = 1.0F / row_mass;
  for_each_run([&](U32 first, const std::vector<F32>& parts) {
    for (std::size_t j = 0; j < parts.size(); ++j) {
      const U32 i = first + j * lanes;
      const F32 probability = exp(parts[j] - row_peak) * inverse_mass;
      const F32 slope = probability - F32::from(equal(count_from(i, lanes), wanted));
      slopes.store(i, select(counts, slope * op.slope_scale, 0.0F), Tie::Either);
    }
  });
}

}  // namespace

void lower_cross_entropy(Lowering& lowering, const Task& task) {
  const View& logits = task.inputs[0];
  lowering.add(concat("cross entropy ", logits.shape), 8.0 * static_cast<double>(logits.count()),
               [&](Kernel& k) { cross_entropy_kernel(k, task); });
}

}  // namespace weft::gpu
