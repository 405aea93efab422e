#pragma once

// Every file of records is read as rows of JSON, whatever its format.

#include <cstdint>
#include <functional>
#include <string>

#include "base/file.h"
#include "data/columns.h"
#include "formats/json.h"

namespace weft::data {

/// Where a record stands in the data.
struct Place {
  const Path* file = nullptr;
  std::int64_t line = 0;  ///< From 1 in JSON; else 0.
  std::int64_t item = 0;  ///< From 1 in an array, which may all be on one line; else 0.
  std::int64_t row = 0;   ///< From 1 in a table, as a spreadsheet counts them; else 0.

  [[nodiscard]] bool is_in_table() const { return row > 0; }
  /// "line 3 of chat.jsonl", "item 2 at line 5 of chat.json" or "row 7 of tickets.csv".
  [[nodiscard]] std::string text() const;
};

/// Gets each row, whose place points to the reader's `file`, and returns whether to go on. In a
/// table, a row is an object with a member for each column, which is null if the cell is empty.
using RowTaker = std::function<bool(const Json&, const Place&)>;

/// Reads JSON Lines, the items of one array, or indented values that follow each other.
void read_json_rows(const Path& file, const std::string& encoding, const RowTaker& take);

/// Reads CSV or TSV. The header is the line that names the columns of a record, which `columns`
/// helps to recognise. Whatever stands above it is skipped, and so are empty rows.
void read_csv_rows(const Path& file, const std::string& encoding, const Columns& columns,
                   const RowTaker& take);

void read_parquet_rows(const Path& file, const RowTaker& take);

/// How a file of unknown format begins.
struct Beginning {
  bool is_record = false;  ///< Whether it is JSON that has the fields of a record.
  bool is_list = false;    ///< Whether it is an array of objects, or one object after another.
};
[[nodiscard]] Beginning beginning_of(const Path& file, const std::string& encoding,
                                     const Columns& columns);

}  // namespace weft::data
