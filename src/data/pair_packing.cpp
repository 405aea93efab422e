#include "data/pair_packing.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"

namespace weft::data {
namespace {

/// Longer rows would pack no better, and their attention would cost more.
constexpr std::int64_t kAmpleRow = 1024;
constexpr std::int64_t kLeastStep = 16;

/// Each shape costs a program, so there are only four widths from one power of two to the next.
std::int64_t width_for(std::int64_t positions) {
  const auto power =
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(positions)));
  return round_up(std::max<std::int64_t>(positions, 1), std::max(power / 4, kLeastStep));
}

struct Assignment {
  std::vector<std::int64_t> row_of;  ///< For each sequence.
  std::vector<std::int64_t> loads;   ///< For each row.
};

/// The longest sequence that is left goes to the emptiest row, which evens the rows out.
Assignment assign(const std::vector<std::int64_t>& lengths, std::int64_t rows) {
  std::vector<std::size_t> order(lengths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return lengths[i]; });
  Assignment result{lengths, std::vector<std::int64_t>(rows)};
  for (const std::size_t sequence : order) {
    const auto emptiest = std::ranges::min_element(result.loads);
    result.row_of[sequence] = emptiest - result.loads.begin();
    *emptiest += lengths[sequence];
  }
  return result;
}

}  // namespace

Batch pack_pairs(const Batch& pairs, std::int64_t first, std::int64_t end, std::int64_t count,
                 std::int64_t longest_row) {
  const std::int64_t real = 2 * std::clamp<std::int64_t>(end - first, 0, count);
  std::vector<std::int64_t> lengths(2 * count, pairs.rows == 0 ? pairs.context : 0);
  for (std::int64_t i = 0; i < real; ++i) lengths[i] = pairs.length_of((2 * first) + i);

  const std::int64_t limit = std::min(longest_row, std::max(kAmpleRow, pairs.context));
  Assignment assignment = assign(lengths, 1);
  while (std::ranges::max(assignment.loads) > limit)
    assignment =
        assign(lengths, std::min<std::int64_t>(2 * std::ssize(assignment.loads), 2 * count));
  const std::int64_t width = std::min(width_for(std::ranges::max(assignment.loads)), limit);

  Batch batch(std::ssize(assignment.loads), width, Layout::Packed);
  std::ranges::fill(batch.sequence_ids, 2 * count);
  if (pairs.rows == 0) std::ranges::fill(batch.targets, 0);
  std::vector<std::int64_t> used(batch.rows);
  for (std::int32_t sequence = 0; sequence < real; ++sequence) {
    const std::int64_t row = assignment.row_of[sequence];
    const std::int64_t from = ((2 * first) + sequence) * pairs.context;
    for (std::int32_t i = 0; i < lengths[sequence]; ++i) {
      const std::int64_t place = (row * width) + used[row]++;
      batch.ids[place] = pairs.ids[from + i];
      batch.targets[place] = pairs.targets[from + i];
      batch.sequence_ids[place] = sequence;
      batch.positions[place] = i;
    }
  }
  return batch;
}

}  // namespace weft::data
