#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "data/duckdb.h"
#include "data/rows.h"

namespace weft::data {
namespace {

struct Column {
  std::string name;
  std::string type;

  /// Older writers do not mark their text as such.
  [[nodiscard]] bool is_text() const { return type == "VARCHAR" || type == "BLOB"; }

  /// SQL that gives text as it is, and all else as JSON, which has no NaN.
  [[nodiscard]] std::string selection(std::size_t number) const {
    std::string cell = concat('#', number);
    if (type == "BLOB") return concat("coalesce(try(decode(", cell, ")), ", cell, "::VARCHAR)");
    if (is_text()) return cell;
    const std::string json = concat("to_json(", cell, ")::VARCHAR");
    const bool is_float = type == "FLOAT" || type == "DOUBLE";
    return is_float ? concat("CASE WHEN isfinite(", cell, ") THEN ", json, " END") : json;
  }
};

void query(const std::string& sql, const Path& file, const std::function<bool(Cells)>& take) {
  const std::optional<std::string> error = query_rows(sql, file, take);
  if (!error) return;
  std::string_view lines = *error;
  fail(ErrorKind::InvalidFile, file, " cannot be read as Parquet (", ascii::take_until(lines, '\n'),
       "); get a fresh copy.");
}

}  // namespace

void read_parquet_rows(const Path& file, const RowTaker& take) {
  const std::string table = concat("read_parquet(", sql_path(file), ", hive_partitioning = false)");
  std::vector<Column> columns;
  std::string selections;
  query(concat("SELECT column_name, column_type FROM (DESCRIBE FROM ", table, ')'), file,
        [&](Cells cells) {
          columns.push_back({std::string(cells[0].value()), std::string(cells[1].value())});
          selections += columns.back().selection(columns.size()) + ", ";
          return true;
        });

  Place place{&file};
  query(concat("SELECT ", selections, "FROM ", table), file, [&](Cells cells) {
    ++place.row;
    Json row = Json::object();
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const std::string& name = columns[i].name;
      if (!cells[i]) {
        row.add(name, nullptr);
      } else if (columns[i].is_text()) {
        row.add(name, *cells[i]);
      } else {
        row.add(name, Json::parse(*cells[i], concat('"', name, "\" in ", place.text())));
      }
    }
    return take(row, place);
  });
}

}  // namespace weft::data
