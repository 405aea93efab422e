#include "gpu/kernels/gemv.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

constexpr int kThreads = 256;
/// Enough to keep a large GPU's memory busy.
constexpr std::int64_t kBusyThreads = 1 << 16;

/// The runs of each row of x that shared memory has room for. The rest is for the teams' exchanges
/// and for padding.
int room_for_runs(const GemvPlan& plan, const Product& product, const Capabilities& device) {
  const int exchanges = device.subgroup_size >= 32 ? 2048 : 6144;
  return (device.shared_bytes - exchanges) / (static_cast<int>(product.m) * plan.vectors() * 16);
}

/// Whether a unit that is decoded to floats would leave too few registers for the rows.
bool is_crowded(const Product& product, const Capabilities& device) {
  return product.packing && product.m > 4 && device.registers < kAmpleRegisters;
}

/// Teams that span a whole row, so that a small product still has many threads.
GemvPlan wide_plan(const Product& product, const Capabilities& device) {
  GemvPlan plan{product.packing ? quant::kUnit : 8, kThreads, {}, 1, 1};
  // Decoding a unit takes so many registers that more of them would leave too few threads.
  const int wanted_steps = product.packing ? 1 : 4;
  const std::int64_t runs = ceil_div<std::int64_t>(product.k, plan.run);
  const int room = (device.shared_bytes * 5 / 8) / (static_cast<int>(product.m) * plan.run * 4);
  Team& team = plan.team;
  team.size = std::max(power_of_two(runs, 32),
                       power_of_two(ceil_div<std::int64_t>(runs, wanted_steps), kThreads));
  team.size = std::min(team.size, static_cast<int>(std::bit_floor<unsigned>(room)));
  const std::int64_t all_steps = ceil_div<std::int64_t>(runs, team.size);
  const int most_steps = std::min(wanted_steps, room / team.size);
  plan.steps = static_cast<int>(ceil_div(all_steps, ceil_div<std::int64_t>(all_steps, most_steps)));

  // Small products are bound by latency, and want many teams. Large ones want each load of x to
  // serve several columns, and so do weights that lie row by row.
  const bool by_column = product.packing || product.b.strides[product.batch_axes] == 1;
  plan.outputs = power_of_two(product.batch * product.n * team.size / kBusyThreads, 4);
  if (!by_column) plan.outputs = power_of_two(product.n / 64, 8);
  plan.outputs = std::min(plan.outputs, 16 / power_of_two(product.m, 8));
  // A step of a column in halves takes about eight registers.
  if (by_column && !product.packing) {
    plan.outputs =
        std::min(plan.outputs,
                 static_cast<int>(std::bit_floor<unsigned>(device.registers / (8 * plan.steps))));
  }
  return plan;
}

/// Narrow teams, many to a workgroup. Each workgroup prepares all of x, which costs as much as
/// several quantised columns do, so it must serve many.
GemvPlan narrow_plan(GemvPlan plan, const Product& product, const Capabilities& device) {
  const std::int64_t runs = product.k / plan.run;
  const int room = room_for_runs(plan, product, device);
  // A team that subgroups cannot sum in two rounds exchanges a vector for each thread, and that
  // room is kept for only so many.
  const bool exchanges_all = plan.team.size > device.subgroup_size * device.subgroup_size;
  plan.threads = std::min(plan.threads, exchanges_all ? kThreads : most_threads(device));
  plan.team.size = std::min(power_of_two(runs, plan.team.size),
                            static_cast<int>(std::bit_floor<unsigned>(room)));
  plan.outputs = std::min(plan.outputs, 16 / power_of_two(product.m, 8));

  // Chunks, and the rounds within one, are as few as may be, and then as even as may be.
  const auto all_steps = static_cast<int>(ceil_div<std::int64_t>(runs, plan.team.size));
  const int chunk_steps = ceil_div(all_steps, ceil_div(all_steps, room / plan.team.size));
  plan.steps = std::min(plan.steps, chunk_steps);
  while (chunk_steps % plan.steps != 0) --plan.steps;
  plan.rounds = chunk_steps / plan.steps;
  return plan;
}

struct Sizes {
  int threads, team, outputs, steps;
};

/// A column in flight takes about 16 registers and one for each row, and a rounded unit 20.
GemvPlan rounded_plan(const Sizes& sizes, const Product& product, const Capabilities& device) {
  const std::int64_t units = product.k / quant::kUnit;
  const Team team{power_of_two(units, sizes.team)};
  const auto steps = static_cast<int>(
      std::min<std::int64_t>(sizes.steps, ceil_div<std::int64_t>(units, team.size)));
  const std::int64_t room = (device.registers - 32) / ((16 * steps) + product.m);
  const int outputs = std::clamp<int>(std::bit_floor<unsigned>(room), 1, sizes.outputs);
  return {quant::kUnit, sizes.threads, team, outputs, steps, 1, Method::Bytes, true};
}

}  // namespace

std::string GemvPlan::describe() const {
  return concat(name_of(method), " threads ", threads, " team ", team.size, " outputs ", outputs,
                " steps ", steps, "×", rounds, rounds_first ? " rounded" : "");
}

std::vector<GemvPlan> gemv_plans(const Product& product, const Capabilities& device) {
  std::vector<GemvPlan> plans;
  if (!is_crowded(product, device)) plans.push_back(wide_plan(product, device));
  if (!product.packing) return plans;

  const auto offer = [&](const GemvPlan& plan) {
    const auto is_same = [&](const GemvPlan& other) { return other.describe() == plan.describe(); };
    if (std::ranges::none_of(plans, is_same)) plans.push_back(plan);
  };
  const auto add = [&](Method method, const Sizes& sizes) {
    offer(narrow_plan(
        {quant::kUnit, sizes.threads, {sizes.team}, sizes.outputs, sizes.steps, 1, method}, product,
        device));
  };
  add(Method::Floats, {256, 32, is_crowded(product, device) ? 1 : 4, 1});
  if (product.leeway == ops::Leeway::None || !device.byte_dots) return plans;
  // Few columns need a team each. Deep ones share x among more threads.
  std::array sizes{Sizes{256, 32, 2, 2}, Sizes{512, 32, 1, 4}, Sizes{256, 32, 4, 1},
                   Sizes{1024, 64, 2, 2}};
  if (product.batch * product.n * 32 < kBusyThreads) std::swap(sizes[0], sizes[1]);
  const bool may_round_first = product.m > 1 && product.batch == 1 && !product.experts;
  for (const Sizes& size : std::span(sizes).first(may_round_first && product.m > 2 ? 1 : 4))
    add(Method::Bytes, size);
  if (!may_round_first) return plans;
  for (const Sizes& size :
       {Sizes{128, 64, 4, 1}, Sizes{128, 32, 4, 1}, Sizes{128, 32, 2, 2}, Sizes{128, 128, 2, 1}}) {
    offer(rounded_plan(size, product, device));
  }
  return plans;
}

}  // namespace weft::gpu
