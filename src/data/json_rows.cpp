#include <algorithm>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "data/file_text.h"
#include "data/rows.h"

namespace weft::data {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::size_t kOpen = std::string_view::npos;

/// The size of the value that `text` begins with, by its brackets alone; `kOpen` if it never ends.
std::size_t value_size(std::string_view text) {
  std::int64_t depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\n' || c == '\r') return i;  // A string cannot go on here, so the value is broken.
      if (c == '\\') ++i;
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if (c == '}' || c == ']' || (c == ',' && depth == 0)) {
      if (depth == 0) return std::max<std::size_t>(i, 1);
      if (--depth == 0) return i + 1;
    }
  }
  return kOpen;
}

/// Cuts a file into its values without parsing them, so that a fault is named by its own line.
class JsonValues {
 public:
  JsonValues(const Path& file, const std::string& encoding, FileText::Checking checking)
      : text_(file, encoding, checking), place_{&file} {
    // A longer first line is taken for a whole file on one line, which need then not be in memory.
    constexpr std::size_t kLongestFirstLine = 16 << 20;
    skip_space();
    const auto is_only_line = [this] {
      return text_.view().find_first_not_of(kSpace, first_line(text_.view()).size()) == kOpen;
    };
    while (is_only_line() && text_.view().size() < kLongestFirstLine && text_.read_more()) {
    }
    const std::string_view line = first_line(text_.view());
    const bool is_whole = value_size(line) != kOpen;
    if (line.starts_with('[') && (is_only_line() || !is_whole)) {
      layout_ = Layout::Array;
      take(1);
    } else if (line.starts_with('{') && !is_whole) {
      layout_ = Layout::Values;
    }
  }

  /// The text of the next value, which need not be valid. It lasts until the next call.
  [[nodiscard]] std::optional<std::string_view> next() {
    skip_space();
    if (layout_ == Layout::Array && place_.item > 0 && text_.view().starts_with(',')) {
      take(1);
      skip_space();
    }
    place_.line = line_;
    if (layout_ == Layout::Array) return next_item();
    if (layout_ == Layout::Values) return text_.view().empty() ? std::nullopt : take_value();
    ++line_;
    return text_.take_line();
  }

  /// Of the value that `next` gave.
  [[nodiscard]] const Place& place() const { return place_; }

 private:
  enum class Layout : std::uint8_t { Lines, Array, Values };

  std::optional<std::string_view> next_item() {
    if (text_.view().empty()) {
      fail(ErrorKind::InvalidFile, *place_.file, " is cut off at line ", line_, ", after item ",
           place_.item, " of its array; repair it or get a fresh copy.");
    }
    if (!text_.view().starts_with(']')) {
      ++place_.item;
      return take_value();
    }
    take(1);
    skip_space();
    if (text_.view().empty()) return std::nullopt;
    fail(ErrorKind::InvalidFile, "At line ", line_, " of ", *place_.file,
         ", more follows the end of its array; give one array, or one record on each line.");
  }

  std::optional<std::string_view> take_value() {
    std::size_t size = value_size(text_.view());
    while (size == kOpen && text_.read_more()) size = value_size(text_.view());
    return take(size);
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = text_.take(size);
    for (const char c : taken) {
      if (c == '\r' || (c == '\n' && last_ != '\r')) ++line_;
      last_ = c;
    }
    return taken;
  }

  /// Files that were joined keep a byte order mark at each seam.
  void skip_space() {
    while (true) {
      const std::string_view rest = text_.peek(kByteOrderMark.size());
      const bool is_mark = rest.starts_with(kByteOrderMark);
      if (take(is_mark ? kByteOrderMark.size() : rest.find_first_not_of(kSpace)).empty()) break;
    }
    last_ = ' ';
  }

  FileText text_;
  Layout layout_ = Layout::Lines;
  std::int64_t line_ = 1;
  char last_ = ' ';  ///< The last byte that was taken.
  Place place_;
};

}  // namespace

void read_json_rows(const Path& file, const std::string& encoding, const RowTaker& take) {
  JsonValues values(file, encoding, FileText::Checking::On);
  while (const std::optional<std::string_view> value = values.next()) {
    if (!take(Json::parse(*value, values.place().text()), values.place())) return;
  }
}

// Bytes that are not UTF-8 are refused later, when their line can be named.
Beginning beginning_of(const Path& file, const std::string& encoding, const Columns& columns) {
  const FileText start(file, encoding, FileText::Checking::Off);
  const std::string_view text = ascii::trim(start.view());
  if (!text.starts_with('{') && !text.starts_with('[')) return {};
  Beginning beginning;
  try {
    JsonValues values(file, encoding, FileText::Checking::Off);
    const Json first = Json::parse(utf8::replace_invalid(values.next().value_or("")), "");
    beginning.is_record = columns.fields_of(first, false).is_complete();
    beginning.is_list = first.is_object() && (values.place().item > 0 || values.next());
  } catch (const Error&) {
    return beginning;
  }
  return beginning;
}

}  // namespace weft::data
