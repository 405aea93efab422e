#pragma once

#include <cstdint>
#include <string>

namespace weft::train {

/// `number` with up to `digits` significant digits, and no exponent unless it is tiny or vast.
[[nodiscard]] std::string rounded_text(double number, int digits);
/// "950", "12.3K", "124M", "1.56B".
[[nodiscard]] std::string count_text(std::int64_t count);

}  // namespace weft::train
