#include "text/trust.h"

#include <algorithm>

#include "base/fail.h"

namespace weft::text {

Trust::Trust(std::span<const TextRange> ranges, std::size_t size) {
  std::size_t reached = 0;
  for (const auto [begin, end] : ranges) {
    require(reached <= begin && begin <= end && end <= size, "The trusted range from ", begin,
            " to ", end, " is out of place; give ranges in order, within the text's ", size,
            " bytes.");
    if (!ranges_.empty() && begin == reached) {
      ranges_.back().end = end;
    } else {
      ranges_.push_back({begin, end});
    }
    reached = end;
  }
}

std::vector<TextRange>::const_iterator Trust::first_beyond(std::size_t position) const {
  return std::ranges::upper_bound(ranges_, position, {}, &TextRange::end);
}

bool Trust::covers(TextRange range) const {
  const auto found = first_beyond(range.begin);
  return found != ranges_.end() && found->begin <= range.begin && range.end <= found->end;
}

Trust Trust::within(TextRange part) const {
  Trust result;
  for (auto range = first_beyond(part.begin); range != ranges_.end() && range->begin < part.end;
       ++range) {
    result.ranges_.push_back({std::max(range->begin, part.begin) - part.begin,
                              std::min(range->end, part.end) - part.begin});
  }
  return result;
}

void Trust::follow(std::span<const Edit> edits) {
  std::size_t removed = 0;
  std::size_t inserted = 0;
  const auto moved = [&](std::size_t position, bool forward) {
    for (; !edits.empty() && edits.front().position < position; edits = edits.subspan(1)) {
      const Edit& edit = edits.front();
      if (position < edit.position + edit.removed) {
        return edit.position - removed + inserted + (forward ? edit.inserted : 0);
      }
      removed += edit.removed;
      inserted += edit.inserted;
    }
    return position - removed + inserted;
  };
  for (auto& [begin, end] : ranges_) {
    begin = moved(begin, true);
    end = std::max(begin, moved(end, false));
  }
}

}  // namespace weft::text
