#include "gpu/kernels/norm.h"

#include "gpu/kernels/formula.h"
#include "gpu/kernels/kernels.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

void finish_columns(const FormulaCode& epilogue, TeamItem row, U32 column, std::int64_t width,
                    F32 value) {
  when(row.live && column < width,
       [&] { epilogue.finish(row.index * width + assume_below(column, width), value); });
}

void norm_kernel(Kernel& k, const Task& task) {
  const std::int64_t width = task.inputs[0].shape[1];
  const int lanes = lanes_for(width);
  const Team team{power_of_two(width / lanes / 6, 256)};
  const TeamItem row =
      launch_teams(k, k.rows(task.inputs[0].shape[0]), team, std::max(team.size, 128));
  const Operand x = k.operand("x", task.inputs[0], Reach::OwnRows)[row.index];
  const Operand gain = k.operand("gain", task.inputs[1]);
  std::optional<Operand> bias;
  if (task.inputs.size() > 2) bias = k.operand("bias", task.inputs[2]);
  const FormulaCode epilogue(k, *task.epilogue);

  const ops::NormSpec& spec = task.op->as<ops::Norm>()->spec;
  const RowNorm normalize(x, spec, team, lanes);
  for (const U32 column : own_columns(team, width, lanes)) {
    const F32 y = normalize(x.load(column, lanes)) * whole_gain(gain.load(column, lanes), spec);
    finish_columns(epilogue, row, column, width, bias ? y + bias->load(column, lanes) : y);
  }
}

/// With n the normalised row and g = gain · dy: dx = scale · (g - mean(g) - n · mean(g · n)), where
/// only a centred norm has the term mean(g). A team takes a run of rows, and leaves its sums of
/// dy · n and of dy in one row of each of `partials`.
void norm_gradient_kernel(Kernel& k, const Task& task, std::int64_t run,
                          const std::array<View, 2>& partials) {
  const ops::NormSpec& spec = task.op->as<ops::NormGradient>()->spec;
  const std::int64_t width = task.inputs[0].shape[1];
  const int lanes = lanes_for(width);
  const Team team{power_of_two(width / lanes / 3, 256)};
  const Rows rows = k.rows(task.inputs[0].shape[0], run);
  const TeamItem item =
      launch_teams(k, {rows.begin / run, ceil_div(rows.end, run)}, team, std::max(team.size, 64));
  const Operand xs = k.operand("x", task.inputs[0], Reach::OwnRows);
  const Operand gain = k.operand("gain", task.inputs[1]);
  const Operand dys = k.operand("dy", task.inputs[2], Reach::OwnRows);
  std::optional<FormulaCode> epilogue;
  if (task.epilogue) epilogue.emplace(k, *task.epilogue);

  const std::vector<U32> columns = own_columns(team, width, lanes);
  std::array<std::vector<Var<F32>>, 2> sums;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    sums[0].emplace_back("dgain", F32::zeros(lanes));
    sums[1].emplace_back("dbias", F32::zeros(lanes));
  }
  loop(0, run, 1, [&](U32 step) {
    const U32 wanted = item.index * run + step;
    const TeamItem row{min(wanted, rows.end - 1), item.live && wanted < rows.end};
    const Operand x = xs[row.index];
    const Operand dy = dys[row.index].only_if(row.live);
    for (const U32 column : columns) {
      prefetch([&] { (void)dy.load(column, lanes); });
      if (epilogue) epilogue->prefetch(row.index * width + min(column, width - lanes), lanes);
    }
    const RowNorm normalize(x, spec, team, lanes);
    const auto n = [&](U32 column) { return normalize(x.load(column, lanes)); };
    const auto g = [&](U32 column) {
      return whole_gain(gain.load(column, lanes), spec) * dy.load(column, lanes);
    };

    F32 moments = F32::zeros(2);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const U32 column = columns[i];
      moments = moments + F32::of({lane_sum(g(column)), lane_sum(g(column) * n(column))});
      sums[0][i] += dy.load(column, lanes) * n(column);
      sums[1][i] += dy.load(column, lanes);
    }
    if (!epilogue) return;
    const F32 means = team.sum(moments) / width;
    for (const U32 column : columns) {
      const F32 centered = spec.centered ? g(column) - means[0] : g(column);
      finish_columns(*epilogue, row, column, width,
                     (centered - n(column) * means[1]) * normalize.scale);
    }
  });

  for (std::size_t which = 0; which < 2; ++which) {
    if (!partials[which].exists()) continue;
    const Operand own = k.operand("partials", partials[which])[0][item.index].only_if(item.live);
    for (std::size_t i = 0; i < columns.size(); ++i) own.store(columns[i], sums[which][i].get());
  }
}

}  // namespace

std::vector<U32> own_columns(Team team, std::int64_t width, int lanes) {
  std::vector<U32> columns;
  for (std::int64_t first = 0; first < width; first += std::int64_t{team.size} * lanes) {
    columns.push_back(team.member() * lanes + first);
  }
  return columns;
}

RowNorm::RowNorm(const Operand& row, const ops::NormSpec& spec, Team team, int lanes) : mean(0.0F) {
  const std::int64_t width = row.size(0);
  const std::vector<U32> columns = own_columns(team, width, lanes);
  if (spec.centered) {
    F32 sum = F32::zeros(lanes);
    for (const U32 column : columns) sum = sum + row.load(column, lanes);
    mean = (team.sum(lane_sum(sum)) / width).named("mean");
  }
  F32 squares = F32::zeros(lanes);
  for (const U32 column : columns) {
    const F32 deviation = select(column < width, row.load(column, lanes) - mean, 0.0F);
    squares = squares + deviation * deviation;
  }
  scale = rsqrt(team.sum(lane_sum(squares)) / width + spec.epsilon).named("scale");
}

void lower_norm(Lowering& lowering, const Task& task) {
  const View& x = task.inputs[0];
  lowering.add(concat("norm ", x.shape), 8.0 * static_cast<double>(x.count()),
               [&](Kernel& k) { norm_kernel(k, task); });
}

void lower_norm_gradient(Lowering& lowering, const Task& task) {
  constexpr std::int64_t kMostRuns = 1024;
  const View& x = task.inputs[0];
  const std::int64_t run = std::max<std::int64_t>(ceil_div(x.shape[0], kMostRuns), 4);
  const std::int64_t runs = ceil_div(x.shape[0], run);
  // Both sets of partial sums lie in one slot, and so take one binding.
  const View both = lowering.scratch(DType::F32, {2, runs, x.shape[1]});
  std::array<View, 2> partials;
  for (int i = 0; i < 2; ++i) {
    if (task.outputs[i + 1].exists()) partials[i] = both.sliced(0, i, i + 1);
  }
  lowering.add(concat("norm gradient ", x.shape), 16.0 * static_cast<double>(x.count()),
               [&](Kernel& k) { norm_gradient_kernel(k, task, run, partials); });
  for (int i = 0; i < 2; ++i) {
    if (!partials[i].exists()) continue;
    reduce_view(lowering, ops::Reduction::Sum, partials[i], task.outputs[i + 1]);
  }
}

}  // namespace weft::gpu
