#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json.h"

namespace weft::cli {

/// "3.14", with exactly `decimals` digits after the point.
[[nodiscard]] std::string fixed(double number, int decimals);
/// "1,234,567": rounded to a whole number, in groups of three digits.
[[nodiscard]] std::string grouped(double number);
/// "35.2 µs", "4.10 ms", "12.0 s", "3 min 05 s" or "2 h 40 min".
[[nodiscard]] std::string duration_text(double seconds);

template <class T>
[[nodiscard]] Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

using Row = std::vector<std::string>;

/// Lines of aligned columns. `alignment` has an 'l' or an 'r' for each column. A cell
/// stays on its line, whatever it holds.
[[nodiscard]] std::string table(std::string_view alignment, std::vector<Row> rows);

}  // namespace weft::cli
