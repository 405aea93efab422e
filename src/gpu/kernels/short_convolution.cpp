#include "gpu/kernels/formula.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/recurrence.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// A thread slides the taps of a few channels over a run of tokens. Only the first run reaches back
/// into the state, so its thread can also write the new one.
void convolution_kernel(Kernel& k, const Task& task) {
  const Shape& shape = task.inputs[0].shape;
  const auto before = static_cast<int>(task.inputs[1].shape[1] - 1);
  const int lanes = lanes_for(shape[2]);
  const auto run = static_cast<int>(std::min(shape[1], kMostTaps));
  const std::int64_t runs = ceil_div<std::int64_t>(shape[1], run);
  const std::int64_t across = shape[2] / lanes;
  const Rows rows = k.rows(shape[0]);
  const TeamItem item =
      launch_teams(k, {rows.begin * runs * across, rows.end * runs * across}, {}, 128);
  const U32 channel = item.index % across * lanes;
  const U32 first = item.index / across % runs * run;
  const U32 batch = item.index / (across * runs);
  const Operand x = k.operand("x", task.inputs[0], Reach::OwnRows)[batch];
  const auto taps = k.operand("taps", task.inputs[1]);
  const RecurrentRow row(k, task, batch);

  // Place p holds the token p - before, and the state holds the places before the first token.
  const auto input_at = [&](U32 place, Bool is_wanted) {
    return row.initial[place].only_if(is_wanted).load(channel, lanes) +
           x[place - before].load(channel, lanes);
  };
  std::vector<F32> inputs(before + run);
  for (int i = 0; i < before + run; ++i) {
    inputs[i] = i < before ? input_at(first + i, equal(first, 0))
                           : x[first + (i - before)].load(channel, lanes);
  }
  when(item.live && equal(first, 0), [&] {
    std::vector<F32> kept(before);
    for (int i = 0; i < before; ++i) kept[i] = input_at(row.length + i, true);
    for (int i = 0; i < before; ++i) row.last[i].store(channel, kept[i]);
  });

  if (!task.epilogue) return;
  const FormulaCode epilogue(k, *task.epilogue);
  for (int i = 0; i < run; ++i) {
    std::vector<F32> sums(lanes, 0.0F);
    for (int lane = 0; lane < lanes; ++lane) {
      for (int j = 0; j <= before; ++j)
        sums[lane] = inputs[i + j][lane] * taps[channel + lane].load(j) + sums[lane];
    }
    when(item.live && first + i < shape[1], [&] {
      const U32 token = batch * shape[1] + assume_below(first + i, shape[1]);
      epilogue.finish(token * shape[2] + channel, F32::of(sums));
    });
  }
}

}  // namespace

void lower_continued_convolution(Lowering& lowering, const Task& task) {
  const View& x = task.inputs[0];
  lowering.add(concat("short convolution ", x.shape),
               2 * static_cast<double>(x.count() * task.inputs[1].shape[1]),
               [&](Kernel& k) { convolution_kernel(k, task); });
}

}  // namespace weft::gpu
