#pragma once

#include <string>
#include <string_view>

#include "base/file.h"

namespace weft::train {

/// The text of a file as editors save it: UTF-8 with or without a byte order mark, which is mapped,
/// or UTF-16, which is converted in memory. Invalid UTF-8 stays as it is.
class SavedText {
 public:
  /// Reads no more than `most_bytes` of the file.
  explicit SavedText(const Path& path, std::size_t most_bytes = std::string_view::npos);
  SavedText(const SavedText&) = delete;
  SavedText& operator=(const SavedText&) = delete;

  [[nodiscard]] std::string_view view() const { return text_; }

 private:
  SharedBytes bytes_;
  std::string converted_;
  std::string_view text_;
};

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace weft::train
