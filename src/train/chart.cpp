#include "train/chart.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "train/numbers.h"

namespace weft::train {
namespace {

constexpr double kLeftMargin = 58;
constexpr double kBottomMargin = 26;
constexpr double kMargin = 14;

std::vector<Point> averaged(const std::vector<Point>& points, std::size_t most) {
  const std::size_t group = std::max<std::size_t>(ceil_div(points.size(), most), 1);
  std::vector<Point> means;
  for (std::size_t first = 0; first < points.size(); first += group) {
    const std::size_t count = std::min(group, points.size() - first);
    Point& mean = means.emplace_back(0, 0);
    for (std::size_t i = first; i < first + count; ++i) {
      mean.x += points[i].x / static_cast<double>(count);
      mean.y += points[i].y / static_cast<double>(count);
    }
  }
  return means;
}

/// A range between multiples of 1, 2 or 5 times a power of ten, mapped to pixels.
class Axis {
 public:
  Axis(double least, double most, double finest_tick, double from_pixel, double to_pixel)
      : from_pixel_(from_pixel), to_pixel_(to_pixel) {
    const double rough = std::max((most - least) / 6, finest_tick);
    const double power = std::pow(10.0, std::floor(std::log10(rough)));
    for (const double factor : {10, 5, 2, 1}) {
      if (factor * power >= rough) tick_ = factor * power;
    }
    first_ = std::floor(least / tick_);
    count_ = std::max(std::ceil(most / tick_) - first_, 1.0);
  }

  [[nodiscard]] std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i <= count_; ++i) values.push_back((first_ + i) * tick_);
    return values;
  }

  [[nodiscard]] double pixel(double value) const {
    const double exact = std::lerp(from_pixel_, to_pixel_, (value / tick_ - first_) / count_);
    return std::round(exact * 10) / 10;
  }

 private:
  double from_pixel_;
  double to_pixel_;
  double tick_ = 1;
  double first_ = 0;
  double count_ = 1;
};

std::string grid_svg(const Axis& x, const Axis& y, int width, int height) {
  std::string svg;
  for (const double value : y.ticks()) {
    svg += concat(R"(<path class="grid" d="M)", kLeftMargin, ' ', y.pixel(value), 'H',
                  width - kMargin, R"("/><text text-anchor="end" x=")", kLeftMargin - 8, R"(" y=")",
                  y.pixel(value) + 4, R"(">)", value, "</text>");
  }
  for (const double step : x.ticks()) {
    svg += concat(R"(<text text-anchor="middle" x=")", x.pixel(step), R"(" y=")", height - 6,
                  R"(">)", count_text(std::llround(step)), "</text>");
  }
  return svg;
}

std::string series_svg(const Series& series, const Axis& x, const Axis& y) {
  std::string line;
  std::string dots;
  for (const Point& point : series.points) {
    line += concat(x.pixel(point.x), ',', y.pixel(point.y), ' ');
    if (!series.marked && series.points.size() > 1) continue;
    dots += concat(R"(<circle r="3.5" cx=")", x.pixel(point.x), R"(" cy=")", y.pixel(point.y),
                   R"("><title>step )", std::llround(point.x), ": ", rounded_text(point.y, 5),
                   "</title></circle>");
  }
  return concat(R"(<g class=")", series.name, R"("><polyline points=")", line, R"("/>)", dots,
                "</g>");
}

}  // namespace

std::string chart_svg(std::vector<Series> series, int width, int height) {
  std::vector<Point> all;
  for (Series& one : series) {
    std::erase_if(one.points, [](const Point& point) { return !std::isfinite(point.y); });
    one.points = averaged(one.points, width / 2);
    all.insert(all.end(), one.points.begin(), one.points.end());
  }
  if (all.empty()) return "<p>Nothing yet.</p>";

  const auto [lowest, highest] = std::ranges::minmax(all, {}, &Point::y);
  const Axis x(0, std::ranges::max(all, {}, &Point::x).x, 1, kLeftMargin, width - kMargin);
  const Axis y(lowest.y, highest.y, std::max(std::abs(highest.y) * 1e-3, 1e-12),
               height - kBottomMargin, kMargin);
  std::string svg = concat(R"(<svg role="img" viewBox="0 0 )", width, ' ', height, R"(">)",
                           grid_svg(x, y, width, height));
  for (const Series& one : series) svg += series_svg(one, x, y);
  return svg + "</svg>";
}

}  // namespace weft::train
