#pragma once

#include <functional>
#include <string_view>

#include "base/fail.h"

namespace weft::data {

/// Hears of slow work and of what the user should know, as in `TrainOptions`. Either may be empty.
struct Listener {
  std::function<void(std::string_view)> on_notice{};
  std::function<void(std::string_view, double)> on_progress{};

  template <class... Parts>
  void notice(const Parts&... parts) const {
    if (on_notice) on_notice(concat(parts...));
  }

  void progress(std::string_view work, std::uint64_t done, std::uint64_t total) const {
    if (!on_progress || total == 0) return;
    on_progress(work, static_cast<double>(done) / static_cast<double>(total));
  }
};

}  // namespace weft::data
