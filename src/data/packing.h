#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "data/batch.h"
#include "data/examples.h"

namespace weft::data {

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

/// Preferences, one to a row.
class PairedRows {
 public:
  /// The examples are chosen and rejected in turn. `Batch::pairs` counts from `first_number`.
  PairedRows(std::vector<Example> examples, std::int64_t context, std::int64_t first_number)
      : examples_(std::move(examples)), context_(context), first_number_(first_number) {}

  [[nodiscard]] std::int64_t size() const { return std::ssize(examples_) / 2; }
  [[nodiscard]] Batch batch(std::span<const std::int64_t> rows) const;

 private:
  std::vector<Example> examples_;
  std::int64_t context_;
  std::int64_t first_number_;
};

}  // namespace weft::data
