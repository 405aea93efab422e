#include "report/chart.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "report/numbers.h"

namespace weft::report {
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

/// The multiples of 1, 2 or 5 times a power of ten, about six of them, that enclose a range.
std::vector<double> even_ticks(double least, double most, double finest) {
  const double rough = std::max((most - least) / 6, finest);
  const double power = std::pow(10.0, std::floor(std::log10(rough)));
  double tick = 1;
  for (const double factor : {10, 5, 2, 1}) {
    if (factor * power >= rough) tick = factor * power;
  }
  const double first = std::floor(least / tick);
  std::vector<double> ticks{first * tick};
  while (ticks.size() < 2 || ticks.back() < most)
    ticks.push_back((first + static_cast<double>(ticks.size())) * tick);
  return ticks;
}

/// The same for a log scale: 1, 2 and 5 in each decade, or fewer if there are many decades.
std::vector<double> log_ticks(double least, double most) {
  const double decades = std::log10(most / least);
  if (decades < 0.6) return even_ticks(least, most, most * 1e-3);
  const std::vector<double> factors = decades < 3 ? std::vector{1.0, 2.0, 5.0} : std::vector{1.0};
  const int stride = static_cast<int>(std::ceil(decades / 8));
  std::vector<double> ticks;
  for (auto power = static_cast<int>(std::floor(std::log10(least)));; power += stride) {
    for (const double factor : factors) {
      const double tick = factor * std::pow(10.0, power);
      if (tick <= least) ticks.clear();
      ticks.push_back(tick);
      if (tick >= most) return ticks;
    }
  }
}

/// Maps the range from the first tick to the last to pixels.
class Axis {
 public:
  Axis(std::vector<double> ticks, bool is_logarithmic, double from_pixel, double to_pixel)
      : ticks_(std::move(ticks)),
        is_logarithmic_(is_logarithmic),
        from_pixel_(from_pixel),
        to_pixel_(to_pixel) {}

  [[nodiscard]] const std::vector<double>& ticks() const { return ticks_; }

  [[nodiscard]] double pixel(double value) const {
    const auto scaled = [this](double own) { return is_logarithmic_ ? std::log(own) : own; };
    const double first = scaled(ticks_.front());
    const double share = (scaled(value) - first) / (scaled(ticks_.back()) - first);
    return std::round(std::lerp(from_pixel_, to_pixel_, share) * 10) / 10;
  }

 private:
  std::vector<double> ticks_;
  bool is_logarithmic_;
  double from_pixel_;
  double to_pixel_;
};

std::string grid_svg(const Axis& x, const Axis& y, int width, int height) {
  std::string svg;
  for (const double value : y.ticks()) {
    svg += concat(R"(<path class="grid" d="M)", kLeftMargin, ' ', y.pixel(value), 'H',
                  width - kMargin, R"("/><text text-anchor="end" x=")", kLeftMargin - 8, R"(" y=")",
                  y.pixel(value) + 4, R"(">)", rounded_text(value, 4), "</text>");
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
                   R"("><title>step )", std::llround(point.x), ": ", rounded_text(point.y, 3),
                   "</title></circle>");
  }
  return concat(R"(<g class=")", series.name, R"("><polyline points=")", line, R"("/>)", dots,
                "</g>");
}

}  // namespace

std::string chart_svg(Chart chart, int width, int height) {
  std::vector<Point> all;
  for (Series& one : chart.series) {
    std::erase_if(one.points, [&](const Point& point) {
      return !std::isfinite(point.y) || (chart.is_logarithmic && point.y <= 0);
    });
    one.points = averaged(one.points, width / 2);
    all.insert(all.end(), one.points.begin(), one.points.end());
  }
  if (all.empty()) return "<p>Nothing yet.</p>";

  const auto [lowest, highest] = std::ranges::minmax(all, {}, &Point::y);
  const Axis x(even_ticks(0, std::ranges::max(all, {}, &Point::x).x, 1), false, kLeftMargin,
               width - kMargin);
  const Axis y(chart.is_logarithmic
                   ? log_ticks(lowest.y, highest.y)
                   : even_ticks(lowest.y, highest.y, std::max(std::abs(highest.y) * 1e-3, 1e-12)),
               chart.is_logarithmic, height - kBottomMargin, kMargin);
  std::string svg = concat(R"(<svg role="img" viewBox="0 0 )", width, ' ', height, R"(">)",
                           grid_svg(x, y, width, height));
  for (const Series& one : chart.series) svg += series_svg(one, x, y);
  return svg + "</svg>";
}

}  // namespace weft::report
