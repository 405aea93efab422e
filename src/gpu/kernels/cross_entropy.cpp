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
  const auto logit = [&](U32 i) {
    return select(count_from(i, lanes) < op.classes, logits.load(i, lanes), kLowest);
  };

  Var<F32> peak("peak", kLowest);
  Var<F32> mass("mass", 0.0F);
  spread(team, width, lanes, [&](U32 i) {
    const F32 higher = max(peak, F32(fold_lanes(Code::Max, logit(i))));
    mass = mass * exp(peak - higher) + lane_sum(exp(logit(i) - higher));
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
  spread(team, width, lanes, [&](U32 i) {
    const F32 probability = exp(logit(i) - row_peak) * inverse_mass;
    const F32 slope = probability - F32::from(equal(count_from(i, lanes), wanted));
    slopes.store(i, select(counts, slope * op.slope_scale, 0.0F));
  });
}

}  // namespace

void lower_cross_entropy(Lowering& lowering, const Task& task) {
  const View& logits = task.inputs[0];
  lowering.add(concat("cross entropy ", logits.shape), 8.0 * static_cast<double>(logits.count()),
               [&](Kernel& k) { cross_entropy_kernel(k, task); });
}

}  // namespace weft::gpu
