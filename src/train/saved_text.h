#pragma once

#include <string>
#include <string_view>

#include "base/file.h"

namespace weft::train {

/// The text of a file, as `to_utf8` gives it. One that is UTF-8 already is mapped, and so may be
/// larger than memory.
class SavedText {
 public:
  SavedText(const Path& path, const std::string& encoding);
  SavedText(const SavedText&) = delete;
  SavedText& operator=(const SavedText&) = delete;

  /// It is not checked, so that a look at its start costs little.
  [[nodiscard]] std::string_view view() const { return text_; }
  /// Throws if the file has been written to since it was opened.
  void require_unchanged() const { file_.require_unchanged(); }

 private:
  MappedFile file_;
  std::string converted_;
  std::string_view text_;
};

}  // namespace weft::train
