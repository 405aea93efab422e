#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::inference {

/// Passes on a stream of UTF-8 up to the first stop string, wherever the pieces are cut.
class StopFilter {
 public:
  explicit StopFilter(std::vector<std::string> stops = {});

  /// The text that is now certain to come before any stop string.
  [[nodiscard]] std::string push(std::string_view piece);
  /// What was held back as the possible start of a stop string.
  [[nodiscard]] std::string finish();
  [[nodiscard]] bool stopped() const { return !found_.empty(); }
  /// The stop string that came, if one did.
  [[nodiscard]] const std::string& found() const { return found_; }

 private:
  [[nodiscard]] bool may_begin_stop(std::string_view text) const;

  std::vector<std::string> stops_;
  std::string held_;
  std::string found_;
};

}  // namespace weft::inference
