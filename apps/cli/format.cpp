#include "format.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/fail.h"
#include "terminal.h"

namespace weft::cli {
namespace {

std::string three_digits(double number) { return fixed(number, number < 10 ? 2 : number < 100); }

std::string two_units(long count, const char* large, const char* small) {
  return concat(count / 60, large, count % 60 < 10 ? " 0" : " ", count % 60, small);
}

std::size_t characters(const std::string& text) {
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return static_cast<std::size_t>(std::count_if(text.begin(), text.end(), starts_character));
}

}  // namespace

std::string fixed(double number, int decimals) {
  const int size = std::snprintf(nullptr, 0, "%.*f", decimals, number);
  std::string text(static_cast<std::size_t>(size), '\0');
  std::snprintf(text.data(), text.size() + 1, "%.*f", decimals, number);
  return text;
}

std::string grouped(double number) {
  std::string text = fixed(std::abs(number), 0);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return number < 0 ? '-' + text : text;
}

std::string duration_text(double seconds) {
  if (seconds < 1e-3) return three_digits(seconds * 1e6) + " µs";
  if (seconds < 1) return three_digits(seconds * 1e3) + " ms";
  if (seconds < 60) return three_digits(seconds) + " s";
  if (seconds < 3600) return two_units(std::lround(seconds), " min", " s");
  return two_units(std::lround(seconds / 60), " h", " min");
}

std::string table(std::string_view alignment, std::vector<Row> rows) {
  // Or one long name in a file would pad every row to its length.
  constexpr std::size_t kWidestColumn = 80;
  std::vector<std::size_t> widths(alignment.size());
  for (Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = one_line(row[i]);
      widths.at(i) = std::clamp(characters(row[i]), widths.at(i), kWidestColumn);
    }
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - std::min(widths[i], characters(row[i])), ' ');
      line += alignment[i] == 'l' ? concat(row[i], padding, "  ") : concat(padding, row[i], "  ");
    }
    text += concat(line.substr(0, line.find_last_not_of(' ') + 1), '\n');
  }
  return text;
}

}  // namespace weft::cli
