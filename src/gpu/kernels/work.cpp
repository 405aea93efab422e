#include "gpu/kernels/work.h"

namespace weft::gpu {

TeamItem launch_teams(Kernel& k, Rows items, Team team, int threads) {
  const int teams = threads / team.size;
  const U32 group = k.launch(ceil_div<std::int64_t>(items.count(), teams), threads);
  const U32 within = thread() / (team.size * team.stride) * team.stride + thread() % team.stride;
  const U32 item = group * teams + within;
  return {(min(item, items.count() - 1) + items.begin).named("item"), item < items.count()};
}

TeamItem launch_elements(Kernel& k, std::int64_t count, int lanes) {
  const Rows rows = k.rows(count, lanes);
  const auto [item, live] = launch_teams(k, {rows.begin / lanes, rows.end / lanes}, {}, 256);
  return {item * lanes, live};
}

void spread(Team team, std::int64_t count, int lanes, const std::function<void(U32)>& body) {
  const std::int64_t step = std::int64_t{team.size} * lanes;
  const std::int64_t steps = ceil_div(count, step);
  const std::int64_t unroll = ceil_div(steps, ceil_div<std::int64_t>(steps, 4));
  loop(0, count, step * unroll, [&](U32 first) {
    for (std::int64_t i = 0; i < unroll; ++i) body(first + team.member() * lanes + i * step);
  });
}

}  // namespace weft::gpu
