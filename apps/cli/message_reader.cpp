#include "message_reader.h"

#include <utility>

#include "base/ascii.h"
#include "base/encoding.h"
#include "base/platform/console.h"
#include "stop_signal.h"
#include "terminal.h"

namespace weft::cli {
namespace {

/// Nobody types this soon after Enter, so such input is the rest of a paste.
constexpr std::chrono::milliseconds kTimeOfPaste(10);

constexpr std::string_view kSource = "the input";

}  // namespace

MessageReader::MessageReader(std::string encoding) : encoding_(std::move(encoding)) {
  if (platform::is_terminal(platform::Stream::Input)) editor_.emplace();
}

std::optional<std::string> MessageReader::read() {
  while (std::optional<std::string> message = editor_ ? read_typed() : read_piped()) {
    if (message->ends_with('\r')) message->pop_back();
    if (!ascii::trim(*message).empty()) return message;
  }
  return std::nullopt;
}

/// Ctrl-C gives an empty message.
std::optional<std::string> MessageReader::read_typed() {
  if (platform::LineEditor::end_was_typed_ahead()) return std::nullopt;
  std::string message;
  do {
    const std::optional<std::string> line = editor_->read(message.empty() ? "> " : "  ");
    const bool was_interrupted = CtrlC::heed();
    if (!line) {
      note(was_interrupted ? "\n(Ctrl-D ends the chat.)" : "");
      if (was_interrupted) return "";
      return message.empty() ? std::nullopt : std::optional(message);
    }
    message += *line;
  } while (platform::input_comes_within(kTimeOfPaste));

  if (message.ends_with('\n')) message.pop_back();
  if (!message.empty()) editor_->remember(message);
  return message;
}

std::optional<std::string> MessageReader::read_piped() {
  for (std::size_t searched = 0;
       !has_ended_ &&
       (!as_utf8(unread_, encoding_) || unread_.find('\n', searched) == std::string::npos);) {
    searched = unread_.size();
    has_ended_ = !read_more_input(unread_);
  }
  unread_ = to_utf8(std::move(unread_), kSource, std::exchange(encoding_, {}));
  if (unread_.empty()) return std::nullopt;
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  require_text(line, kSource, ++lines_read_);
  return line;
}

}  // namespace weft::cli
