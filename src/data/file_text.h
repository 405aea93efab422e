#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "formats/gzip.h"

namespace weft::data {

[[nodiscard]] bool is_gzipped(const Path& path);
/// In lower case. For a file that ends in `.gz`, it is the one before that.
[[nodiscard]] std::string extension_of(const Path& path);

/// A window that moves over the text of a file, which may so be larger than memory. A `.gz` is
/// unpacked on the way. Only a file that is not UTF-8 is held whole, as `to_utf8` converts it.
class FileText {
 public:
  /// Whether bytes that are not UTF-8 are refused, by their line.
  enum class Checking : std::uint8_t { On, Off };

  FileText(Path path, const std::string& encoding, Checking checking = Checking::On);

  /// What has been read and not yet taken. It lasts until more is read.
  [[nodiscard]] std::string_view view() const { return std::string_view(buffer_).substr(begin_); }
  /// Makes the view longer, and returns false at the end of the file.
  bool read_more();
  /// The view, with at least `size` bytes unless the file ends before.
  std::string_view peek(std::size_t size);
  /// Takes up to `size` bytes off the view.
  std::string_view take(std::size_t size);
  /// The next line without its end, which is LF, CRLF or CR. Nothing at the end of the file.
  std::optional<std::string_view> take_line();

 private:
  bool read_block();
  void check_new_text(bool is_all);

  Path path_;
  FileStamp stamp_;
  ByteSource source_;  ///< Empty at the end.
  Checking checking_;
  std::string buffer_;
  std::size_t begin_ = 0;
  std::size_t unchecked_ = 0;  ///< The last bytes of the buffer.
  std::int64_t checked_lines_ = 0;
};

/// The text up to its first LF or CR.
[[nodiscard]] std::string_view first_line(std::string_view text);

/// As Python reads text: CRLF and a lone CR become LF.
[[nodiscard]] std::string with_line_feeds(std::string_view text);

}  // namespace weft::data
