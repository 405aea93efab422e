#include "message_reader.h"

#include <histedit.h>
#include <langinfo.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstring>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "interruption.h"
#include "terminal.h"

namespace weft::cli {
namespace {

/// Nobody types this soon after Enter, so such input is the rest of a paste.
constexpr int kMillisecondsOfPaste = 10;

/// libedit drops every character that the locale lacks, and containers often set none.
void use_utf8_locale() {
  for (const char* name : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, name) && std::strcmp(::nl_langinfo(CODESET), "UTF-8") == 0) return;
  }
}

bool input_comes_within(int milliseconds) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return ::poll(&input, 1, milliseconds) > 0;
}

/// A Ctrl-D typed during a reply waits as input of no bytes, which the editor would not notice.
bool end_was_typed_ahead() {
  int bytes = 0;
  return input_comes_within(0) && ::ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes == 0;
}

std::optional<std::string> read_plain_line() {
  std::string line;
  for (int c = std::getchar(); c != EOF; c = std::getchar()) {
    if (c == '\n') return line;
    line += static_cast<char>(c);
  }
  if (std::ferror(stdin)) {
    if (errno == EINTR) CtrlC::obey();
    fail(ErrorKind::Io, "cannot read the input (", std::strerror(errno), "); use --prompt instead");
  }
  return line.empty() ? std::nullopt : std::optional(line);
}

}  // namespace

class MessageReader::Editor {
 public:
  Editor() {
    constexpr int kRemembered = 1000;
    use_utf8_locale();
    editor_.reset(::el_init("weft", stdin, stderr, stderr));
    if (!editor_ || !history_) throw std::bad_alloc();
    ::history(history_.get(), &event_, H_SETSIZE, kRemembered);
    ::history(history_.get(), &event_, H_SETUNIQUE, 1);
    ::el_set(editor_.get(), EL_HIST, ::history, history_.get());
    ::el_set(editor_.get(), EL_EDITOR, "emacs");
    ::el_set(editor_.get(), EL_SIGNAL, 1);  // Puts the terminal back when a signal comes.
    bind("^I", "ed-insert");
    bind("^W", "ed-delete-prev-word");
    bind("\033[3~", "ed-delete-next-char");
  }

  /// Ctrl-C gives an empty message.
  std::optional<std::string> read() {
    if (end_was_typed_ahead()) return std::nullopt;
    std::string message;
    do {
      const auto first = +[](EditLine*) { return "> "; };
      const auto further = +[](EditLine*) { return "  "; };
      ::el_set(editor_.get(), EL_PROMPT, message.empty() ? first : further);
      ::el_set(editor_.get(), EL_PREP_TERM, 1);  // Before the prompt invites any key.
      int size = 0;
      const char* line = ::el_gets(editor_.get(), &size);
      const bool was_interrupted = CtrlC::heed();
      if (!line) {
        note(was_interrupted ? "\n(Ctrl-D ends the chat.)" : "");
        if (was_interrupted) return "";
        return message.empty() ? std::nullopt : std::optional(message);
      }
      message += line;
    } while (input_comes_within(kMillisecondsOfPaste));

    if (message.ends_with('\n')) message.pop_back();
    if (!message.empty()) ::history(history_.get(), &event_, H_ENTER, message.c_str());
    return message;
  }

 private:
  void bind(const char* key, const char* action) {
    ::el_set(editor_.get(), EL_BIND, key, action, nullptr);
  }

  std::unique_ptr<History, void (*)(History*)> history_{::history_init(), ::history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, ::el_end};
  HistEvent event_{};
};

MessageReader::MessageReader() {
  if (::isatty(STDIN_FILENO) == 1) editor_ = std::make_unique<Editor>();
}

MessageReader::~MessageReader() = default;

std::optional<std::string> MessageReader::read() {
  while (const std::optional<std::string> line = editor_ ? editor_->read() : read_plain_line()) {
    std::string message = utf8::from_saved_text(*line);
    if (message.ends_with('\r')) message.pop_back();
    if (!ascii::trim(message).empty()) return message;
  }
  return std::nullopt;
}

}  // namespace weft::cli
