#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "data/duckdb.h"
#include "data/file_text.h"
#include "data/rows.h"

namespace weft::data {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kMostLinesAboveHeader = 100;
constexpr std::size_t kMostColumns = 4096;
constexpr std::size_t kLongestRow = 16 << 20;
/// The separator of a table with one column, whose cells need no quotes around a comma.
constexpr char kNoSeparator = '\x1f';
/// After a quote that is never closed, DuckDB ends without an error. This row is then missing.
constexpr std::string_view kLastRow = "\x1e\x04";

/// A line that may be the header.
struct Header {
  std::int64_t line = 0;
  char separator = kNoSeparator;
  std::vector<std::string> names{};
  std::int64_t named = 0;  ///< The names that are not empty.
  bool is_padded = false;  ///< Whether spaces around its cells only align them.

  Header() = default;
  Header(std::string_view text, std::int64_t number, char candidate) : line(number), names(1) {
    bool is_quoted = false;
    for (const char c : text) {
      if (c == '"') {
        is_quoted = !is_quoted;
      } else if (c == candidate && !is_quoted) {
        names.emplace_back();
      } else {
        names.back() += c;
      }
    }
    if (names.size() > 1) separator = candidate;
    for (std::string& name : names) {
      is_padded |= name.starts_with(' ');
      name = std::string(ascii::trim(name));
      named += name.empty() ? 0 : 1;
    }
  }

  /// A row that has each cell.
  [[nodiscard]] Json example() const {
    Json row = Json::object();
    for (const std::string& name : names) {
      if (!name.empty()) row.add(name, "");
    }
    return row;
  }
};

/// The widest of the first lines that name the columns of a record. If there is none, it is the
/// widest of all, so that the error can list its columns.
Header find_header(const Path& file, const std::string& encoding, const Columns& columns) {
  FileText text(file, encoding);
  Header widest;
  Header known;
  for (std::int64_t number = 1; number <= kMostLinesAboveHeader + 1; ++number) {
    const std::optional<std::string_view> line = text.take_line();
    if (!line) break;
    for (const char separator : {',', ';', '\t', '|'}) {
      const Header header(*line, number, separator);
      if (header.names.size() > kMostColumns) continue;
      const bool is_lone_cell = header.named == 1 && widest.named > 1;
      if (header.named > known.named && !is_lone_cell &&
          columns.fields_of(header.example(), true).is_recognised()) {
        known = header;
      }
      // Cells of prose have commas too, so only the first lines of two cells or more compete.
      if (header.named > widest.named && (widest.named < 2 || widest.line == number))
        widest = header;
    }
  }
  return known.named > 0 ? known : widest;
}

/// The lines below the header, in a file of their own. DuckDB takes only UTF-8 with one kind of
/// line end, and spreadsheets mix two.
class CleanCopy {
 public:
  CleanCopy(const Path& file, const std::string& encoding, std::int64_t header_line)
      : CleanCopy(fs::temp_directory_path() / concat("weft-", std::random_device()())) {
    constexpr std::size_t kBlockBytes = 1 << 20;
    fs::permissions(folder_, fs::perms::owner_all);
    FileText text(file, encoding);
    for (std::int64_t i = 0; i < header_line; ++i) text.take_line();
    Appender copy(path());
    std::string block = "\n";  // It stands for the header, so that no cell begins the file.
    while (const std::optional<std::string_view> line = text.take_line()) {
      block.append(*line) += '\n';
      if (block.size() >= kBlockBytes) copy.write(std::exchange(block, {}));
    }
    copy.write(concat(block, kLastRow, '\n'));
  }
  CleanCopy(const CleanCopy&) = delete;
  CleanCopy& operator=(const CleanCopy&) = delete;
  ~CleanCopy() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  [[nodiscard]] Path path() const { return folder_ / "rows.csv"; }

 private:
  explicit CleanCopy(Path folder) : folder_(std::move(folder)) {
    std::error_code error;
    if (fs::create_directory(folder_, error)) return;
    fail(ErrorKind::Io, "Cannot create ", folder_,
         "; name a folder for temporary files in TMPDIR, or on Windows in TMP.");
  }

  Path folder_;
};

/// Numbers the rows as a spreadsheet does. DuckDB passes over empty lines, so this reads the lines
/// beside it.
class RowCounter {
 public:
  RowCounter(const Path& copy, std::int64_t header_line)
      : text_(copy, "", FileText::Checking::Off), row_(header_line - 1) {}

  /// The number of the next row that is not an empty line, if there is one.
  std::optional<std::int64_t> next() {
    while (const std::optional<std::string_view> line = text_.take_line()) {
      ++row_;
      if (!line->empty()) return row_;
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_at_end() { return text_.peek(1).empty(); }

  void skip_lines_within(Cells cells) {
    for (const std::optional<std::string_view>& cell : cells) {
      for (auto n = std::ranges::count(cell.value_or(""), '\n'); n > 0; --n) text_.take_line();
    }
  }

 private:
  FileText text_;
  std::int64_t row_;
};

[[noreturn]] void refuse_width(const Place& place, const Header& header) {
  fail(ErrorKind::InvalidFile, place.text(), " has more cells than the header's ",
       header.names.size(), "; put double quotes around a cell that holds the separator.");
}

[[noreturn]] void refuse_quote(const Place& place) {
  fail(ErrorKind::InvalidFile, place.text(),
       " has a cell that begins with a double quote and does ",
       "not end with one; close it, and write each quote within it twice.");
}

[[noreturn]] void refuse_by_message(std::string_view message, Place place, const Header& header) {
  constexpr std::string_view kLine = "CSV Error on Line: ";
  const std::string_view rest = message;
  std::string_view cause = ascii::take_until(message, '\n');
  if (const std::size_t at = cause.find(kLine); at != std::string_view::npos) {
    const auto line = ascii::parse<std::int64_t>(cause.substr(at + kLine.size()));
    place.row = header.line - 1 + line.value_or(1);
    if (rest.find("Expected Number of Columns") != std::string::npos) refuse_width(place, header);
    if (rest.find("unterminated quote") != std::string::npos) refuse_quote(place);
  }
  fail(ErrorKind::InvalidFile, "At or after ", place.text(), ", a row is no CSV or has over ",
       bytes_text(kLongestRow), " (", cause, "); save the table again.");
}

/// It asks for one column more than the header has, to tell a row that is too wide.
std::string query_for(const Path& copy, const Header& header) {
  std::string columns;
  for (std::size_t i = 0; i <= header.names.size(); ++i) columns += concat('c', i, ": 'VARCHAR', ");
  return concat("FROM read_csv(", sql_path(copy), ", columns = {", columns,
                "}, delim = ", sql_string({&header.separator, 1}),
                ", max_line_size = ", kLongestRow, ", buffer_size = ", kLongestRow,
                R"(, quote = '"', escape = '"', new_line = '\n', header = false, )",
                "auto_detect = false, null_padding = true, parallel = false, "
                "hive_partitioning = false)");
}

/// DuckDB keeps what it has read of a file until it nears its limit of memory, so that starts low.
/// It must hold two thousand rows at once, though, and long documents need more.
std::optional<std::string> query_in_little_memory(const std::string& sql, const Path& file,
                                                  const std::function<bool(Cells)>& take) {
  constexpr std::int64_t kMostMib = 1 << 16;
  std::int64_t taken = 0;
  const auto count_and_take = [&](Cells cells) {
    ++taken;
    return take(cells);
  };
  for (std::int64_t mib = 128;; mib *= 4) {
    std::optional<std::string> error =
        query_rows(concat(sql, " OFFSET ", taken), file, count_and_take,
                   concat("SET memory_limit = '", mib, "MiB';"));
    if (!error || !error->starts_with("Out of Memory") || mib >= kMostMib) return error;
  }
}

/// DOS ends a file with Ctrl-Z.
bool is_blank(const std::optional<std::string_view>& cell) {
  return ascii::trim(cell.value_or(""), " \t\n\x1a").empty();
}

/// Files that were joined repeat their header.
bool repeats(const Header& header, Cells cells) {
  return header.named > 1 &&
         std::ranges::equal(header.names, cells.first(header.names.size()), {}, {},
                            [](const auto& cell) { return ascii::trim(cell.value_or("")); });
}

Json row_of(Cells cells, const Header& header) {
  Json row = Json::object();
  for (std::size_t i = 0; i < header.names.size(); ++i) {
    const std::string& name = header.names[i];
    if (is_blank(cells[i])) {
      if (!name.empty()) row.add(name, nullptr);
    } else {
      row.add(name.empty() ? concat("column ", i + 1) : name,
              header.is_padded ? ascii::trim(*cells[i], " ") : *cells[i]);
    }
  }
  return row;
}

}  // namespace

void read_csv_rows(const Path& file, const std::string& encoding, const Columns& columns,
                   const RowTaker& take) {
  const Header header = find_header(file, encoding, columns);
  if (header.named == 0) return;
  if (const Json example = header.example(); !columns.fields_of(example, true).is_complete())
    fail(ErrorKind::InvalidFile, file, columns.fault_of(example, true));

  const CleanCopy copy(file, encoding, header.line);
  RowCounter counter(copy.path(), header.line);
  Place place{.file = &file, .row = header.line};
  // Each row waits for the next, since an open quote within it makes it look like a short one.
  std::optional<Json> waiting;
  bool is_over = false;
  bool is_short = false;
  const auto add = [&](Cells cells) {
    is_over = waiting && !take(*std::exchange(waiting, std::nullopt), place);
    place.row = counter.next().value_or(place.row + 1);
    counter.skip_lines_within(cells);
    is_over |= cells[0] == kLastRow && counter.is_at_end();
    if (is_over) return false;
    if (!is_blank(cells.back())) refuse_width(place, header);
    is_short = !cells[header.names.size() - 1];
    if (!std::ranges::all_of(cells, is_blank) && !repeats(header, cells))
      waiting = row_of(cells, header);
    return true;
  };
  const std::optional<std::string> error =
      query_in_little_memory(query_for(copy.path(), header), file, add);
  if (is_over) return;
  if (error) refuse_by_message(*error, place, header);
  refuse_quote({.file = &file, .row = is_short ? place.row : counter.next().value_or(place.row)});
}

}  // namespace weft::data
