#include "embed/packing.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

namespace weft::embed {
namespace {

std::int64_t power_of_two(std::int64_t least) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(least)));
}

/// On the CPU padding is dear and compiling is cheap, so a batch there is never larger than what is
/// left. A GPU rounds that up to one of three sizes.
BatchShape shape_for(std::int64_t longest, std::int64_t tokens_left, bool is_for_gpu) {
  constexpr std::int64_t kRow = 64;
  const std::int64_t least = is_for_gpu ? kRow : std::clamp<std::int64_t>(tokens_left, 8, kRow);
  const std::int64_t length = power_of_two(std::max(longest, least));
  std::int64_t tokens = 256;
  if (is_for_gpu) {
    while (tokens < std::min<std::int64_t>(tokens_left, 16'384)) tokens *= 8;
  } else {
    tokens = std::min<std::int64_t>(power_of_two(tokens_left + 1) / 2, 1024);
  }
  return {std::max<std::int64_t>(tokens / length, 1), length};
}

}  // namespace

// Each row takes the longest text that still fits, until none does.
std::vector<PackedBatch> pack(const std::vector<std::int64_t>& lengths, bool is_for_gpu) {
  std::multimap<std::int64_t, std::size_t, std::greater<>> left;
  for (std::size_t i = 0; i < lengths.size(); ++i) left.emplace(lengths[i], i);
  std::int64_t tokens_left = std::accumulate(lengths.begin(), lengths.end(), std::int64_t{0});

  std::vector<PackedBatch> batches;
  while (!left.empty()) {
    const BatchShape shape = shape_for(left.begin()->first, tokens_left, is_for_gpu);
    PackedBatch& batch = batches.emplace_back(PackedBatch{shape, {}});
    batch.rows.resize(shape.rows);
    std::int64_t texts = 0;
    for (std::vector<std::size_t>& row : batch.rows) {
      for (std::int64_t room = shape.length;
           texts < shape.texts() && std::ssize(row) < shape.row_texts(); ++texts) {
        const auto text = left.lower_bound(room);
        if (text == left.end()) break;
        row.push_back(text->second);
        room -= text->first;
        tokens_left -= text->first;
        left.erase(text);
      }
    }
  }
  return batches;
}

}  // namespace weft::embed
