#pragma once

#include <cstdint>
#include <vector>

// Texts lie side by side in the rows of a batch, where each attends only to itself. Rows are as
// short as their texts allow, since attention costs the square of a row.

namespace weft::embed {

/// A program is compiled for each shape, so there are few.
struct BatchShape {
  std::int64_t rows = 0;
  std::int64_t length = 0;

  /// The most texts of a row, and of the whole batch.
  [[nodiscard]] std::int64_t row_texts() const { return length / 4; }
  [[nodiscard]] std::int64_t texts() const { return rows * length / 8; }
};

struct PackedBatch {
  BatchShape shape;
  std::vector<std::vector<std::size_t>> rows;  ///< The texts of each, by their indices.
};

/// Packs texts of these lengths. A GPU takes larger batches, in fewer shapes.
[[nodiscard]] std::vector<PackedBatch> pack(const std::vector<std::int64_t>& lengths,
                                            bool is_for_gpu);

}  // namespace weft::embed
