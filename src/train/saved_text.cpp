#include "train/saved_text.h"

#include "base/encoding.h"

namespace weft::train {

SavedText::SavedText(const Path& path, const std::string& encoding) : file_(path) {
  const std::string_view bytes = text_of(file_.bytes());
  if (const std::optional<std::string_view> text = as_utf8(bytes, encoding)) {
    text_ = *text;
  } else {
    converted_ = to_utf8(std::string(bytes), path.string(), encoding);
    text_ = converted_;
  }
  // Some editors add a mark each time that they save.
  while (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
}

}  // namespace weft::train
