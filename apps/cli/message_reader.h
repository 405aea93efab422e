#pragma once

#include <memory>
#include <optional>
#include <string>

namespace weft::cli {

/// Reads the user's messages from standard input, a line each. On a terminal it shows a prompt on
/// stderr and offers editing and history, and lines that are pasted together make one message.
/// A `CtrlC` must live meanwhile.
class MessageReader {
 public:
  MessageReader();
  ~MessageReader();

  [[nodiscard]] bool is_interactive() const { return editor_ != nullptr; }
  /// Skips blank lines, and returns nothing at the end of the input.
  [[nodiscard]] std::optional<std::string> read();

 private:
  class Editor;
  std::unique_ptr<Editor> editor_;
};

}  // namespace weft::cli
