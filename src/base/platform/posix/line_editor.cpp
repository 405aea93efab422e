#include "base/platform/line_editor.h"

#include <histedit.h>
#include <langinfo.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cstring>
#include <new>

#include "base/platform/console.h"

namespace weft::platform {
namespace {

constexpr int kRememberedLines = 1000;

/// libedit drops every character that the locale lacks, and containers often set none.
void use_utf8_locale() {
  for (const char* name : {"", "C.UTF-8", "en_US.UTF-8"}) {
    if (std::setlocale(LC_CTYPE, name) && std::strcmp(::nl_langinfo(CODESET), "UTF-8") == 0) return;
  }
}

const char* prompt_of(EditLine* editor) {
  void* prompt = nullptr;
  ::el_get(editor, EL_CLIENTDATA, &prompt);
  return static_cast<const std::string*>(prompt)->c_str();
}

}  // namespace

struct LineEditor::State {
  std::string prompt;
  std::unique_ptr<History, void (*)(History*)> history{::history_init(), ::history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor{::el_init("weft", stdin, stderr, stderr),
                                                        ::el_end};
  HistEvent event{};
};

LineEditor::LineEditor() {
  use_utf8_locale();
  state_ = std::make_unique<State>();
  EditLine* editor = state_->editor.get();
  History* history = state_->history.get();
  if (!editor || !history) throw std::bad_alloc();
  ::history(history, &state_->event, H_SETSIZE, kRememberedLines);
  ::history(history, &state_->event, H_SETUNIQUE, 1);
  ::el_set(editor, EL_HIST, ::history, history);
  ::el_set(editor, EL_CLIENTDATA, &state_->prompt);
  ::el_set(editor, EL_PROMPT, prompt_of);
  ::el_set(editor, EL_EDITOR, "emacs");
  ::el_set(editor, EL_SIGNAL, 1);  // Puts the terminal back when a signal comes.
  ::el_set(editor, EL_BIND, "^I", "ed-insert", nullptr);
  ::el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  ::el_set(editor, EL_BIND, "\033[3~", "ed-delete-next-char", nullptr);
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read(const std::string& prompt) {
  state_->prompt = prompt;
  ::el_set(state_->editor.get(), EL_PREP_TERM, 1);  // Before the prompt invites any key.
  int size = 0;
  const char* line = ::el_gets(state_->editor.get(), &size);
  return line ? std::optional<std::string>(line) : std::nullopt;
}

bool LineEditor::end_was_typed_ahead() {
  int bytes = 0;  // It waits as input of no bytes.
  return input_comes_within({}) && ::ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes == 0;
}

void LineEditor::remember(const std::string& text) {
  ::history(state_->history.get(), &state_->event, H_ENTER, text.c_str());
}

}  // namespace weft::platform
