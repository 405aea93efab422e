#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/platform/line_editor.h"

namespace weft::cli {

/// Reads the user's messages from standard input, a line each. On a terminal it shows a prompt on
/// stderr and offers editing and history, and lines that are pasted together make one message.
/// So do lines between """ and """, and typed lines that end with a backslash. A `CtrlC` must live
/// meanwhile.
class MessageReader {
 public:
  struct Entry {
    std::string text;
    bool is_quoted = false;  ///< Whether it came between """ and """, and so is no command.
  };

  /// Piped input is in `encoding`, as for `to_utf8`. If it has to be converted, all of it is read
  /// first, since the bytes of a line feed are not the same in every encoding.
  explicit MessageReader(std::string encoding);

  [[nodiscard]] bool is_interactive() const { return editor_.has_value(); }
  /// Skips blank lines, and returns nothing at the end of the input.
  [[nodiscard]] std::optional<Entry> read();

 private:
  [[nodiscard]] std::optional<std::string> read_typed(bool continues);
  [[nodiscard]] std::optional<std::string> read_line(bool continues);
  [[nodiscard]] std::optional<std::string> read_piped();

  std::optional<platform::LineEditor> editor_;
  std::string encoding_;
  std::string unread_;
  std::int64_t lines_read_ = 0;
  bool has_ended_ = false;
  bool was_interrupted_ = false;  ///< By Ctrl-C, during the last line.
};

}  // namespace weft::cli
