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
constexpr std::string_view kQuotes = R"(""")";

/// Whether a message, or the text of /system, begins with quotes that it has yet to close.
bool has_open_quotes(std::string_view text) {
  text = ascii::trim(text);
  if (text.starts_with("/system"))
    text = ascii::trim(text.substr(std::string_view("/system").size()));
  return text.starts_with(kQuotes) && !text.substr(kQuotes.size()).ends_with(kQuotes);
}

}  // namespace

MessageReader::MessageReader(std::string encoding) : encoding_(std::move(encoding)) {
  if (platform::is_terminal(platform::Stream::Input)) editor_.emplace();
}

std::optional<MessageReader::Entry> MessageReader::read() {
  while (std::optional<std::string> text = read_line(false)) {
    const auto is_open = [&] {
      return has_open_quotes(*text) || (editor_ && text->ends_with('\\'));
    };
    while (is_open() && !was_interrupted_) {
      const std::optional<std::string> more = read_line(true);
      if (!more) break;
      if (!has_open_quotes(*text)) text->pop_back();
      *text += '\n' + *more;
    }
    const std::string_view whole = ascii::trim(*text);
    const bool is_quoted = whole.size() >= 2 * kQuotes.size() && whole.starts_with(kQuotes) &&
                           whole.ends_with(kQuotes);
    if (is_quoted) {
      text = std::string(
          ascii::trim(whole.substr(kQuotes.size(), whole.size() - (2 * kQuotes.size())), "\n"));
    }
    if (!was_interrupted_ && !ascii::trim(*text).empty()) return Entry{*text, is_quoted};
  }
  return std::nullopt;
}

std::optional<std::string> MessageReader::read_line(bool continues) {
  std::optional<std::string> line = editor_ ? read_typed(continues) : read_piped();
  if (line && line->ends_with('\r')) line->pop_back();
  return line;
}

/// Ctrl-C gives an empty message.
std::optional<std::string> MessageReader::read_typed(bool continues) {
  if (platform::LineEditor::end_was_typed_ahead()) return std::nullopt;
  std::string message;
  do {
    const std::optional<std::string> line =
        editor_->read(message.empty() && !continues ? "> " : "  ");
    const bool was_interrupted = CtrlC::heed();
    was_interrupted_ = was_interrupted && !line;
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
