#include "data/packing.h"

#include <algorithm>
#include <set>
#include <utility>

namespace weft::data {
namespace {

void put(const Example& example, std::int64_t place, Batch& batch) {
  for (std::int64_t i = 0; i + 1 < example.size(); ++i) {
    batch.ids[place + i] = example.ids[i];
    if (example.is_target[i + 1]) batch.targets[place + i] = example.ids[i + 1];
  }
}

}  // namespace

PackedRows::PackedRows(std::vector<Example> examples, std::int64_t context)
    : examples_(std::move(examples)), context_(context) {
  std::set<std::pair<std::int64_t, std::size_t>> rows_by_room;
  for (std::size_t index = 0; index < examples_.size(); ++index) {
    const std::int64_t needed = examples_[index].size() - 1;
    auto best = rows_by_room.lower_bound({needed, 0});
    if (best == rows_by_room.end()) {
      best = rows_by_room.emplace(context, rows_.size()).first;
      rows_.emplace_back();
    }
    const auto [room, row] = rows_by_room.extract(best).value();
    rows_[row].push_back(index);
    rows_by_room.emplace(room - needed, row);
  }
}

Batch PairedRows::batch(std::span<const std::int64_t> rows) const {
  Batch batch(std::ssize(rows), context_, Layout::Pair);
  for (std::int64_t sequence = 0; sequence < 2 * batch.rows; ++sequence) {
    put(examples_[(2 * rows[sequence / 2]) + (sequence % 2)], sequence * context_, batch);
  }
  for (const std::int64_t row : rows) batch.pairs.push_back(first_number_ + row);
  return batch;
}

Batch PackedRows::batch(std::span<const std::int64_t> rows) const {
  Batch batch(std::ssize(rows), context_, Layout::Packed);
  for (std::int64_t row = 0; row < batch.rows; ++row) {
    std::int64_t place = row * context_;
    std::int32_t sequence = 0;
    for (const std::size_t index : rows_[rows[row]]) {
      const Example& example = examples_[index];
      put(example, place, batch);
      for (std::int32_t i = 0; i + 1 < example.size(); ++i, ++place) {
        batch.sequence_ids[place] = sequence;
        batch.positions[place] = i;
      }
      ++sequence;
    }
    for (; place < (row + 1) * context_; ++place) batch.sequence_ids[place] = sequence;
  }
  return batch;
}

}  // namespace weft::data
