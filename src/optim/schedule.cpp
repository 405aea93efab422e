#include <weft/optim.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace weft::optim {
namespace {

constexpr double kWsdDecayShare = 0.2;

/// How far `step` has come from `begin` to `end`, from 0 to 1.
double progress(double step, double begin, double end) {
  return step >= end ? 1 : std::max(0.0, (step - begin) / (end - begin));
}

}  // namespace

double Schedule::at(std::int64_t step) const {
  const auto now = static_cast<double>(step);
  const auto warm = static_cast<double>(warmup);
  const auto end = static_cast<double>(steps);
  if (step <= warmup) return rate * progress(now, 0, warm);

  switch (kind) {
    case Kind::Cosine:
      return std::lerp(rate, min_rate,
                       (1 - std::cos(std::numbers::pi * progress(now, warm, end))) / 2);
    case Kind::Wsd:
      return std::lerp(rate, min_rate,
                       progress(now, std::max(warm, end * (1 - kWsdDecayShare)), end));
    case Kind::Constant: break;
  }
  return rate;
}

}  // namespace weft::optim
