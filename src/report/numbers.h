#pragma once

#include <cstdint>
#include <string>

namespace weft::report {

/// `number` with up to `digits` significant digits, and no exponent unless it is tiny or vast.
[[nodiscard]] std::string rounded_text(double number, int digits);
/// "93%", or "99.5%" where a whole number would read as none or all.
[[nodiscard]] std::string percent_text(double share);
/// "45 s", "12 min" or "2.5 h".
[[nodiscard]] std::string time_text(double seconds);
/// "950", "12.3K", "124M", "1.56B".
[[nodiscard]] std::string count_text(std::int64_t count);

}  // namespace weft::report
