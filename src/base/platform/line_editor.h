#pragma once

#include <memory>
#include <optional>
#include <string>

namespace weft::platform {

/// Reads lines of UTF-8 from a terminal, with editing and history. It draws on stderr.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();

  /// A line with its line feed. Nothing at the end of the input, or after a signal that makes a
  /// waiting read fail.
  [[nodiscard]] std::optional<std::string> read(const std::string& prompt);
  /// Whether a Ctrl-D waits that was typed while no `read` was under way, which would miss it.
  [[nodiscard]] static bool end_was_typed_ahead();
  /// Lets the arrow keys bring `text` back. The console of Windows keeps each line by itself.
  void remember(const std::string& text);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::platform
