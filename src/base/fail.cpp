#include "base/fail.h"

#include <array>
#include <charconv>

namespace weft {
namespace {

std::string digits(double number, std::chars_format format, int precision) {
  std::array<char, 32> text{};
  const auto result =
      std::to_chars(text.data(), text.data() + text.size(), number, format, precision);
  return {text.data(), result.ptr};
}

}  // namespace

std::string number_text(double number) { return digits(number, std::chars_format::general, 6); }

std::string bytes_text(std::uint64_t bytes) {
  if (bytes < 1024) return concat(bytes, " bytes");
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return concat(digits(amount, std::chars_format::fixed, 1), " ", kUnits[unit]);
}

}  // namespace weft
