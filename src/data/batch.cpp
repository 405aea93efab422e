#include "data/batch.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace weft::data {

Batch::Batch(std::int64_t rows, std::int64_t context, Layout layout)
    : rows(rows),
      context(context),
      layout(layout),
      ids(rows * row_size(), 0),
      targets(ids.size(), kNoTarget),
      sequence_ids(layout == Layout::Packed ? ids.size() : 0, 0),
      positions(sequence_ids) {}

Batch Batch::random(std::int64_t rows, std::int64_t context, std::int64_t vocabulary,
                    std::uint32_t seed) {
  Batch batch(rows, context);
  for (std::uint32_t i = 0; i < batch.ids.size(); ++i) {
    batch.ids[i] = static_cast<std::int32_t>(hash(seed, i) % vocabulary);
    batch.targets[i] = static_cast<std::int32_t>(hash(seed, i + 1) % vocabulary);
  }
  return batch;
}

std::int64_t Batch::target_count() const {
  return std::ssize(targets) - std::ranges::count(targets, kNoTarget);
}

std::int64_t Batch::length_of(std::int64_t sequence) const {
  std::int64_t length = context;
  while (length > 0 && targets[(sequence * context) + length - 1] == kNoTarget) --length;
  return length;
}

std::int64_t Batch::token_count() const {
  if (layout != Layout::Pair) return std::ssize(ids);
  std::int64_t count = 0;
  for (std::int64_t sequence = 0; sequence < 2 * rows; ++sequence) count += length_of(sequence);
  return count;
}

Tensors Batch::upload(std::int64_t first, std::int64_t end, std::int64_t count,
                      const Device& device) const {
  const std::int64_t real = std::min(count, end - first) * context;
  const auto padded = [&](const std::vector<std::int32_t>& all, std::int32_t padding) {
    std::vector<std::int32_t> values(count * context, padding);
    if (real > 0) std::copy_n(all.begin() + first * context, real, values.begin());
    return tensor(values, {count, context}, device);
  };
  Tensors tensors{padded(ids, 0), padded(targets, kNoTarget)};
  if (layout == Layout::Packed)
    tensors.insert(tensors.end(), {padded(sequence_ids, 0), padded(positions, 0)});
  if (const std::int64_t room = head_positions(count); room < count * context) {
    std::vector<std::int32_t> counted;
    for (std::int32_t i = 0; i < real; ++i) {
      if (targets[(first * context) + i] != kNoTarget) counted.push_back(i);
    }
    counted.resize(room, -1);
    tensors.push_back(tensor(counted, {room}, device));
  }
  return tensors;
}

std::int64_t Batch::head_positions(std::int64_t count) const {
  // With fewer positions, compiling another program would cost more than it saves.
  constexpr std::int64_t kLeastPositions = 256;
  const std::int64_t all = count * context;
  if (all < kLeastPositions || rows == 0) return all;
  std::vector<std::int64_t> learnt(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto own = std::span(targets).subspan(row * context, context);
    learnt[row] = context - std::ranges::count(own, kNoTarget);
  }
  std::ranges::sort(learnt, std::greater());
  const std::int64_t most = std::reduce(learnt.begin(), learnt.begin() + std::min(count, rows));
  return std::min(round_up(std::max<std::int64_t>(most, 1), ceil_div<std::int64_t>(all, 4)), all);
}

DeviceBatch::DeviceBatch(std::span<const Tensor> uploaded, LossOptions given)
    : ids(uploaded[0]), targets(uploaded[1]), options(std::move(given)) {
  // The counted positions come last if at all, and the others come two by two.
  if (uploaded.size() % 2 == 1) options.counted = uploaded.back();
  if (uploaded.size() < 4) return;
  options.sequence_ids = uploaded[2];
  options.positions = uploaded[3];
}

}  // namespace weft::data
