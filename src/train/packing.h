#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "train/batch.h"
#include "train/examples.h"

namespace weft::train {

/// Examples laid side by side in rows of `context` positions. An example takes a position for each
/// token but its last, which is only a target, and is never divided.
class PackedRows {
 public:
  /// Each example in turn goes to the fullest row that has room for it.
  PackedRows(std::vector<Example> examples, std::int64_t context);

  [[nodiscard]] std::int64_t size() const { return std::ssize(rows_); }
  /// The rows with these numbers.
  [[nodiscard]] Batch batch(std::span<const std::int64_t> rows) const;

 private:
  std::vector<Example> examples_;
  std::int64_t context_;
  std::vector<std::vector<std::size_t>> rows_;
};

}  // namespace weft::train
