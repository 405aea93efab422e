#pragma once

// From the bytes of a text file to UTF-8. A byte order mark decides what the bytes are. Without one
// they are in the encoding that the user names, and without that they are UTF-8. Nothing is
// guessed.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Throws unless iconv knows `encoding`.
void check_encoding(const std::string& encoding);

/// `bytes` without their byte order mark, or nothing if they have to be converted.
[[nodiscard]] std::optional<std::string_view> as_utf8(std::string_view bytes,
                                                      const std::string& encoding = {});

/// Converts `bytes`, and drops their byte order mark. A byte that their encoding does not have is
/// refused by `source` and line. Bytes that are taken to be UTF-8 already are not checked.
[[nodiscard]] std::string to_utf8(std::string bytes, std::string_view source,
                                  const std::string& encoding = {});

/// Refuses a user's `text` unless it is UTF-8 and, as Git judges text, has no zero byte near its
/// start. The error names `source` and the line, counted from `first_line`.
void require_text(std::string_view text, std::string_view source, std::int64_t first_line = 1);

}  // namespace weft
