#pragma once

#include <string>
#include <vector>

namespace weft::report {

struct Point {
  double x;
  double y;
};

struct Series {
  std::string name;  ///< The CSS class that colours it.
  std::vector<Point> points;
  bool marked = false;  ///< Whether each point gets a dot with a tooltip.
};

struct Chart {
  std::string title;
  std::vector<Series> series;
  bool is_logarithmic = false;  ///< Values that are not positive are then left out.
};

/// An SVG line chart over steps. Points that are not finite are left out, and a long series is
/// averaged down to about the chart's width.
[[nodiscard]] std::string chart_svg(Chart chart, int width, int height);

}  // namespace weft::report
