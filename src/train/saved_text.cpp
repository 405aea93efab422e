#include "train/saved_text.h"

#include "base/fail.h"
#include "base/utf8.h"

namespace weft::train {
namespace {

constexpr std::string_view kLittleEndianMark = "\xFF\xFE";
constexpr std::string_view kBigEndianMark = "\xFE\xFF";

/// JSON begins with two ASCII characters, so its zero bytes tell UTF-16 even without a mark.
std::string_view missing_mark(std::string_view bytes) {
  const auto opens = [](char c) { return c == '{' || c == '['; };
  if (bytes.size() < 4) return {};
  if (opens(bytes[0]) && bytes[1] == 0 && bytes[2] != 0 && bytes[3] == 0) return kLittleEndianMark;
  if (bytes[0] == 0 && opens(bytes[1]) && bytes[2] == 0 && bytes[3] != 0) return kBigEndianMark;
  return {};
}

}  // namespace

SavedText::SavedText(const Path& path, std::size_t most_bytes)
    : bytes_(InputFile(path).part(0, most_bytes)), text_(text_of(bytes_.bytes())) {
  const std::string_view mark = missing_mark(text_);
  if (!mark.empty() || text_.starts_with(kLittleEndianMark) || text_.starts_with(kBigEndianMark)) {
    converted_ = utf8::from_saved_text(concat(mark, text_));
    text_ = converted_;
  }
  while (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
}

}  // namespace weft::train
