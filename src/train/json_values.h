#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace weft::train {

/// Where a record stands in the data.
struct Place {
  const Path* file = nullptr;
  std::int64_t line = 0;  ///< From 1; 0 for a whole file.
  std::int64_t item = 0;  ///< From 1 in an array, which may all be on one line; else 0.

  /// "line 3 of chat.jsonl", or "item 2 at line 5 of chat.json".
  [[nodiscard]] std::string text() const;
};

/// Cuts a file into its records without parsing them, so that a fault is named by its own line and
/// a file may be larger than memory. The records are the lines of JSON Lines, the items of one
/// array, or indented values that follow each other.
class JsonValues {
 public:
  JsonValues(std::string_view text, const Path& file);

  /// The text of the next record, which need not be valid.
  [[nodiscard]] std::optional<std::string_view> next();
  /// Of the record that `next` gave.
  [[nodiscard]] const Place& place() const { return place_; }

 private:
  enum class Layout : std::uint8_t { Lines, Array, Values };

  std::string_view take(std::size_t size);
  void skip_space();

  std::string_view rest_;
  Layout layout_ = Layout::Lines;
  std::int64_t line_ = 1;
  Place place_;
};

}  // namespace weft::train
