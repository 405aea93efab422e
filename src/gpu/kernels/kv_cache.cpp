#include "gpu/kernels/kv_cache.h"

namespace weft::gpu {

CachedProblem::CachedProblem(const Task& task)
    : q(task.inputs[0]),
      k(task.inputs[1]),
      v(task.inputs[2]),
      cache(task.inputs[3]),
      spans(task.inputs[4]),
      blocks(task.inputs[5]),
      rotation(task.op->as<ops::CachedAttention>()->rotates(task.inputs.size())
                   ? task.inputs[ops::CachedAttention::kRotation]
                   : View{}),
      sinks(task.op->as<ops::CachedAttention>()->has_sinks ? task.inputs.back() : View{}),
      scale(task.op->as<ops::CachedAttention>()->scale),
      window(std::min(task.op->as<ops::CachedAttention>()->window, capacity())) {}

Choice CachedProblem::choice(const std::string& name) const {
  const auto typical_inputs = [*this] {
    const std::int64_t tokens = q.shape[1];
    const std::int64_t start = std::max<std::int64_t>((capacity() * 3 / 4) - tokens, 0);
    std::vector<Choice::Input> inputs{{spans, {}}, {blocks, {}}};
    for (std::int64_t i = 0; i < spans.count(); ++i) {
      inputs[0].values.push_back(static_cast<std::int32_t>(i % 2 == 0 ? start : tokens));
    }
    for (std::int64_t i = 0; i < blocks.count(); ++i) {
      inputs[1].values.push_back(static_cast<std::int32_t>(i % cache.shape[0]));
    }
    return inputs;
  };
  return {.problem = concat(name, " on ", reach(), " of ", k.shape[2], " heads in ", cache.dtype),
          .typical_inputs = typical_inputs};
}

Sequence::Sequence(Kernel& k, const CachedProblem& problem, U32 batch)
    : problem_(problem),
      cache_(k.operand("cache", problem.cache, Reach::Sparse)),
      blocks_(k.operand("blocks", problem.blocks)[batch]) {
  const Operand span = k.operand("spans", problem.spans)[batch];
  start = min(span.load_bits(0), problem.capacity()).named("start");
  length = min(U32::from(max(I32(span.load_any(1)), 0)), problem.q.shape[1]);
  length = min(length, problem.capacity() - start).named("length");
}

HeadRow Sequence::entry(U32 position, int which, U32 head) const {
  const std::int64_t block_size = cache_.size(1);
  const Operand stored =
      cache_[blocks_.load_bits(position / block_size)][position % block_size][which][head];
  return problem_.is_in_bytes() ? HeadRow(stored, {problem_.head_size()}) : HeadRow(stored);
}

}  // namespace weft::gpu
