#pragma once

#include <cstdint>

#include "data/batch.h"

namespace weft::data {

/// The `count` pairs of a batch from `first` on, without their padding, side by side in a few rows
/// of at most `longest_row` positions. The sequence ids are 2i for the chosen side of the i-th of
/// them, and 2i + 1 for the rejected side. Pairs from `end` on are left out.
///
/// A batch without any rows gives the largest result that there can be, for planning memory.
[[nodiscard]] Batch pack_pairs(const Batch& pairs, std::int64_t first, std::int64_t end,
                               std::int64_t count, std::int64_t longest_row);

}  // namespace weft::data
