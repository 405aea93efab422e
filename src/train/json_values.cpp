#include "train/json_values.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/fail.h"

namespace weft::train {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::size_t kOpen = std::string_view::npos;

std::string_view first_line(std::string_view text) {
  const auto ends_line = [](char c) { return c == '\n' || c == '\r'; };
  return text.substr(0, std::ranges::find_if(text, ends_line) - text.begin());
}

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

}  // namespace

std::string Place::text() const {
  if (line == 0) return file->string();
  return concat(item > 0 ? concat("item ", item, " at ") : "", "line ", line, " of ", *file);
}

JsonValues::JsonValues(std::string_view text, const Path& file) : rest_(text), place_{&file} {
  skip_space();
  const std::string_view line = first_line(rest_);
  const bool is_only_line = rest_.find_first_not_of(kSpace, line.size()) == kOpen;
  const bool is_whole = value_size(line) != kOpen;
  if (line.starts_with('[') && (is_only_line || !is_whole)) {
    layout_ = Layout::Array;
    take(1);
  } else if (line.starts_with('{') && !is_whole) {
    layout_ = Layout::Values;
  }
}

std::optional<std::string_view> JsonValues::next() {
  skip_space();
  if (layout_ == Layout::Array && place_.item > 0 && rest_.starts_with(',')) {
    take(1);
    skip_space();
  }
  place_.line = line_;
  if (layout_ != Layout::Array) {
    if (rest_.empty()) return std::nullopt;
    return take(layout_ == Layout::Lines ? first_line(rest_).size() : value_size(rest_));
  }

  if (rest_.empty()) {
    fail(ErrorKind::InvalidFile, *place_.file, " is cut off at line ", line_, ", after item ",
         place_.item, " of its array; repair it or get a fresh copy.");
  }
  if (rest_.starts_with(']')) {
    take(1);
    skip_space();
    if (rest_.empty()) return std::nullopt;
    fail(ErrorKind::InvalidFile, "At line ", line_, " of ", *place_.file,
         ", more follows the end of its array; give one array, or one record on each line.");
  }
  ++place_.item;
  return take(value_size(rest_));
}

std::string_view JsonValues::take(std::size_t size) {
  const std::string_view taken = rest_.substr(0, size);
  for (std::size_t i = 0; i < taken.size(); ++i) {
    if (taken[i] == '\n' || (taken[i] == '\r' && !rest_.substr(i).starts_with("\r\n"))) ++line_;
  }
  rest_.remove_prefix(taken.size());
  return taken;
}

/// Files that were joined keep a byte order mark at each seam.
void JsonValues::skip_space() {
  take(rest_.find_first_not_of(kSpace));
  while (rest_.starts_with(kByteOrderMark)) {
    take(rest_.find_first_not_of(kSpace, kByteOrderMark.size()));
  }
}

}  // namespace weft::train
