#include "gpu/kernels/kernels.h"
#include "gpu/kernels/kv_cache.h"
#include "gpu/kernels/rounding.h"
#include "gpu/kernels/work.h"

namespace weft::gpu {
namespace {

/// A thread stores a few floats of a key and of a value, or one group of bytes.
void store_kernel(Kernel& k, const CachedProblem& problem) {
  const Shape& shape = problem.k.shape;
  const int run = problem.is_in_bytes() ? ops::ByteHead::kGroup : lanes_for(shape[3]);
  const std::int64_t runs = ceil_div<std::int64_t>(shape[3], run);
  const Rows rows = k.rows(shape[0] * shape[1] * shape[2]);
  const TeamItem item = launch_teams(k, {rows.begin * runs, rows.end * runs}, {}, 256);
  const U32 row = item.index / runs;
  const U32 element = item.index % runs * run;
  const U32 token = row / shape[2] % shape[1];
  const Sequence sequence(k, problem, row / (shape[1] * shape[2]));
  for (int which = 0; which < 2; ++which) {
    const std::vector<F32> fresh =
        k.operand(which == 0 ? "k" : "v", which == 0 ? problem.k : problem.v, Reach::OwnRows)
            .within(3, row)
            .load_run(element, run);
    const HeadRow entry = sequence.entry(sequence.start + token, which, row % shape[2])
                              .only_if(item.live && token < sequence.length);
    if (problem.is_in_bytes()) {
      const ByteGroup bytes(fresh);
      entry.store_bytes(element, bytes.words, bytes.scale);
    } else {
      entry.store(element, fresh[0]);
    }
  }
}

void prefill_kernel(Kernel& k, const Lowering& lowering, const AttentionTiling& tiling,
                    const CachedProblem& problem, const View& result) {
  const HeadBlock block(k, lowering, tiling, problem.q, true);
  const Sequence sequence(k, problem, block.batch);
  const Band band = sequence.band();
  const U32 head = block.head / problem.heads_per_key();
  // Positions outside the band may hold anything, and even a zero weight would spread a NaN.
  const Range stored{band.keys_of(0).begin, band.keys};
  const auto source = [&](int which) -> RowSource {
    return [&, which](U32 position) {
      return sequence.entry(position, which, head).only_if(stored.contains(position));
    };
  };
  flash_forward(block,
                {.band = band,
                 .scale = problem.scale,
                 .queries = block.own_rows(k, "q", problem.q),
                 .keys = source(0),
                 .values = source(1),
                 .results = block.own_rows(k, "result", result),
                 .sink = problem.sinks.exists() ? std::optional(sink_of(k, problem, block.head))
                                                : std::nullopt});
}

}  // namespace

void lower_cached_attention(Lowering& lowering, const Task& task) {
  const CachedProblem problem(task);
  const View& q = problem.q;
  const View& result = task.outputs[0];
  if (q.shape[1] <= kMostDecodedTokens) return lower_decode_attention(lowering, problem, result);

  lowering.add(concat("store keys ", problem.k.shape), 0,
               [&](Kernel& k) { store_kernel(k, problem); });
  if (!result.exists()) return;
  const std::string name = concat("prefill attention ", q.shape, " ", q.dtype);
  // The profile counts only what the new tokens do among themselves, since the rest is unknown.
  const double flops = 2.0 * static_cast<double>(q.count() * q.shape[1]);
  Choice choice = problem.choice(name);
  choice.kind = concat("attention ", q.dtype);
  choice.work = flops;
  for (const AttentionTiling& tiling :
       attention_tilings(lowering, AttentionPass::Forward, q, problem.k, problem.v)) {
    choice.variants.push_back({tiling.describe(), tiling.method(), [&, tiling](Lowering& into) {
                                 into.add(name, {flops, problem.most_flops()}, [&](Kernel& k) {
                                   prefill_kernel(k, into, tiling, problem, result);
                                 });
                               }});
  }
  lowering.choose(choice);
}

}  // namespace weft::gpu
