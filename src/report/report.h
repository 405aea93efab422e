#pragma once

// The page that tells how a run went. It has no script and loads nothing.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "report/chart.h"

namespace weft::report {

/// A figure with a line above it and a line below.
struct Tile {
  std::string label;
  std::string value;
  std::string detail;
};

/// A prompt that was held out, with the replies to it.
struct Exchange {
  std::string prompt;
  std::string expected;
  std::optional<std::string> before;  ///< None if the base could not be asked.
  std::string after;
};

/// All of its texts are plain, and are escaped on the way into the page.
struct Contents {
  std::string title;
  std::string subtitle;
  std::string warning{};
  std::vector<Tile> tiles{};
  std::vector<Exchange> exchanges{};
  bool marks_matches = false;  ///< Whether replies are short enough for an exact match to matter.
  Chart loss{};
  std::vector<Chart> small_charts{};
  std::vector<std::pair<std::string, std::string>> samples{};  ///< Each under its heading.
  std::vector<std::pair<std::string, std::string>> settings{};
};

[[nodiscard]] std::string html_of(const Contents& contents);

}  // namespace weft::report
