#include "report/numbers.h"

#include <cmath>

#include "base/fail.h"

namespace weft::report {

std::string rounded_text(double number, int digits) {
  if (number == 0 || !std::isfinite(number)) return number_text(number);
  const double unit = std::pow(10.0, std::floor(std::log10(std::abs(number))) + 1 - digits);
  return number_text(std::round(number / unit) * unit);
}

std::string percent_text(double share) {
  const double unit = share > 0.99 || share < 0.01 ? 10 : 1;
  return number_text(std::round(share * 100 * unit) / unit) + '%';
}

std::string time_text(double seconds) {
  if (seconds < 100) return rounded_text(seconds, 2) + " s";
  return seconds < 6000 ? rounded_text(seconds / 60, 2) + " min"
                        : rounded_text(seconds / 3600, 3) + " h";
}

std::string count_text(std::int64_t count) {
  if (count < 10000) return concat(count);
  double number = static_cast<double>(count) / 1000;
  const char* suffix = "KMBT";
  for (; number >= 999.5 && suffix[1] != '\0'; ++suffix) number /= 1000;
  return rounded_text(number, 3) + *suffix;
}

}  // namespace weft::report
