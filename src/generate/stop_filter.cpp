#include "generate/stop_filter.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/utf8.h"

namespace weft::inference {

StopFilter::StopFilter(std::vector<std::string> stops) : stops_(std::move(stops)) {
  // Valid UTF-8 matches only at the start of a character, so no cut can split one.
  for (const std::string& stop : stops_) {
    require(!stop.empty() && utf8::is_valid(stop),
            "A stop string must be valid UTF-8 and not empty; correct it or leave it out.");
  }
}

std::string StopFilter::push(std::string_view piece) {
  if (stopped()) return {};
  held_ += piece;
  std::size_t first = std::string::npos;
  for (const std::string& stop : stops_) {
    if (held_.find(stop) >= first) continue;
    first = held_.find(stop);
    found_ = stop;
  }
  if (stopped()) return finish().substr(0, first);

  std::size_t certain = 0;
  while (certain < held_.size() && !may_begin_stop(std::string_view(held_).substr(certain))) {
    ++certain;
  }
  std::string text = held_.substr(0, certain);
  held_.erase(0, certain);
  return text;
}

std::string StopFilter::finish() { return std::exchange(held_, {}); }

bool StopFilter::may_begin_stop(std::string_view text) const {
  return std::ranges::any_of(stops_,
                             [&](const std::string& stop) { return stop.starts_with(text); });
}

}  // namespace weft::inference
