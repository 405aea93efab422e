#include "base/platform/line_editor.h"

#include <tuple>

#include "base/platform/console.h"
#include "base/platform/windows/win32.h"

// The console of Windows edits a line itself, and keeps the history of each program.

namespace weft::platform {

struct LineEditor::State {
  HANDLE console = ::GetStdHandle(STD_INPUT_HANDLE);
  DWORD outer_mode = 0;
};

LineEditor::LineEditor() : state_(std::make_unique<State>()) {
  constexpr DWORD kEditing = ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT;
  ::GetConsoleMode(state_->console, &state_->outer_mode);
  ::SetConsoleMode(state_->console,
                   (state_->outer_mode | kEditing) & ~ENABLE_VIRTUAL_TERMINAL_INPUT);
}

LineEditor::~LineEditor() { ::SetConsoleMode(state_->console, state_->outer_mode); }

std::optional<std::string> LineEditor::read(const std::string& prompt) {
  std::ignore = write_to(Stream::Errors, prompt);
  std::string line;
  if (read_input(line) || line.empty()) return std::nullopt;
  return line;
}

bool LineEditor::end_was_typed_ahead() { return false; }

void LineEditor::remember(const std::string& /*text*/) {}

}  // namespace weft::platform
