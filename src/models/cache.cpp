#include "models/cache.h"

#include <weft/elementwise.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "ops/attention.h"
#include "ops/common.h"

namespace weft::models {
namespace {

std::int64_t stored_width(std::int64_t head_size, DType dtype) {
  if (dtype != DType::U32) return head_size;
  require(head_size % 8 == 0, "A KV cache in q8_0 needs heads whose size is a multiple of 8, not ",
          head_size, "; keep it in halves.");
  return ops::ByteHead{head_size}.words();
}

}  // namespace

Cache::Cache(const std::vector<State>& states, const Size& size, DType dtype, const Device& device)
    : size_(size) {
  require(size.sequences > 0 && size.positions > 0,
          "A KV cache needs room for at least one token, not for ", size.sequences,
          " sequences of ", size.positions, '.');
  const std::int64_t all_blocks = ceil_div(size.positions, kBlockSize);
  for (const State& state : states) {
    if (state.kind == State::Kind::Recurrent) {
      is_recurrent_ = true;
      Shape shape = state.shape;
      shape.insert(shape.begin(), size.sequences);
      entries_.push_back({Variable(zeros(shape, DType::F32, device)), 1});
      continue;
    }
    // A whole chunk is stored before its first token looks back over the window. A ring is only
    // worth its snapshots if it saves a few blocks more than they take.
    const std::int64_t ring = ceil_div(state.window + size.chunk - 1, kBlockSize);
    const bool is_ring = state.window > 0 && ring * (size.sequences + size.snapshots) <=
                                                 (all_blocks - 2) * size.sequences;
    const Shape shape{size.sequences * (is_ring ? ring : all_blocks), kBlockSize, 2, state.shape[0],
                      stored_width(state.shape[1], dtype)};
    entries_.push_back({Variable(zeros(shape, dtype, device)), is_ring ? ring : 0});
  }
}

CacheLayout Cache::layout(std::size_t state, const CacheLayout& paged, const Tensor& slots) const {
  const std::int64_t ring = entries_.at(state).slot_extent;
  if (ring == 0) return paged;
  const Tensor block = arange(paged.blocks.size(1), DType::I32, slots.device());
  return {paged.spans, (unsqueeze(slots, 1) - ops::quotient(block, ring)) * ring + block};
}

Tensors Cache::tensors() const {
  Tensors all;
  for (const Entry& entry : entries_) all.push_back(entry.memory.value());
  return all;
}

std::uint64_t Cache::bytes() const {
  std::uint64_t total = 0;
  for (const auto& [memory, slot_extent] : entries_) {
    const std::uint64_t own = graph::bytes_of(graph::type_of(memory.value()));
    total += own + (slot_extent > 0 ? own / size_.sequences * size_.snapshots : 0);
  }
  return total;
}

bool Cache::can_rewind() const {
  return std::ranges::none_of(entries_, [](const Entry& entry) { return entry.slot_extent > 0; });
}

Tensors Cache::snapshot(const Tensor& slot) const {
  Tensors states;
  for (const auto& [memory, slot_extent] : entries_) {
    if (slot_extent == 0) continue;
    states.push_back(take_rows(reshape(memory.value(), {size_.sequences, -1}), slot));
  }
  return states;
}

void Cache::restore(const Tensor& slot, const Tensors& snapshot) const {
  const Tensor is_slot =
      equal(unsqueeze(arange(size_.sequences, DType::I32, slot.device()), 1), slot);
  auto saved = snapshot.begin();
  for (const auto& [memory, slot_extent] : entries_) {
    if (slot_extent == 0) continue;
    const Tensor all = memory.value();
    memory.assign(
        reshape(where(is_slot, *saved++, reshape(all, {size_.sequences, -1})), all.shape()));
  }
}

}  // namespace weft::models
