#pragma once

// DuckDB reads CSV and Parquet. Its library is large, so it is opened only once a table is met.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/file.h"

namespace weft::data {

using Cells = std::span<const std::optional<std::string_view>>;

/// Runs a query whose columns are all VARCHAR, and gives `take` one row after another until it
/// returns false. The rows are streamed. Returns DuckDB's message if the query fails. Throws if
/// there is no DuckDB, naming `table` as the reason to have it. `settings` are further SET
/// statements.
[[nodiscard]] std::optional<std::string> query_rows(const std::string& sql, const Path& table,
                                                    const std::function<bool(Cells)>& take,
                                                    std::string_view settings = "");

/// `text` as a string of SQL.
[[nodiscard]] inline std::string sql_string(std::string_view text) {
  std::string literal = "'";
  for (const char c : text) literal.append(c == '\'' ? 2 : 1, c);
  return literal + '\'';
}

/// The same for exactly this file. DuckDB would take a name for a pattern, or for a URL.
[[nodiscard]] inline std::string sql_path(const Path& path) {
  std::string pattern;
  for (const char c : std::filesystem::absolute(path).generic_string()) {
    pattern += c == '*' || c == '?' || c == '[' ? std::string{'[', c, ']'} : std::string{c};
  }
  return sql_string(pattern);
}

}  // namespace weft::data
