#include "terminal.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <tuple>

#include "base/environment.h"
#include "base/fail.h"
#include "base/platform/console.h"
#include "base/utf8.h"
#include "stop_signal.h"
#include "wording.h"

namespace weft::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";
constexpr double kSecondsBetweenRedraws = 0.1;

/// What the last row of the terminal shows. A terminal is global, and so is this.
std::string live_text;

platform::Stream standard(Stream stream) {
  return stream == Stream::Results ? platform::Stream::Output : platform::Stream::Errors;
}

bool obeys_escapes(Stream stream) {
  return platform::enable_escapes(standard(stream)) && first_variable({"TERM"}) != "dumb";
}

/// Work goes on when progress cannot be written.
void write_to_stderr(std::string_view bytes) {
  std::ignore = platform::write_to(platform::Stream::Errors, bytes);
}

void erase_live_line() {
  if (!live_text.empty()) write_to_stderr(kEraseLine);
}

void draw_live_line() {
  if (live_text.empty()) return;
  // With wrapping off, a line wider than the window is cut instead of scrolling it.
  write_to_stderr(concat(kEraseLine, "\033[?7l", live_text, "\033[?7h"));
}

void write_to_stdout(std::string_view bytes) {
  if (is_terminal(Stream::Results)) {
    erase_live_line();
    live_text.clear();
  }
  const std::error_code error = platform::write_to(platform::Stream::Output, bytes);
  if (error == std::errc::broken_pipe) throw OutputClosed();
  if (error) {
    fail(ErrorKind::Io, "cannot write the output (", error.message(), "); send it elsewhere");
  }
}

/// The next piece of the results. A last CR waits, since the next piece may begin with its LF.
std::string harmless(std::string_view piece) {
  static bool holds_return = false;
  std::string text = concat(holds_return ? "\r" : "", piece);
  holds_return = text.ends_with('\r');
  if (holds_return) text.pop_back();
  return utf8::for_terminal(text);
}

std::string bar(double fraction) {
  constexpr int kCells = 20;
  std::string text;
  for (int cell = 0; cell < kCells; ++cell) text += cell + 0.5 < fraction * kCells ? "━" : "─";
  return text;
}

}  // namespace

bool is_terminal(Stream stream) { return platform::is_terminal(standard(stream)); }

bool has_color(Stream stream) {
  return obeys_escapes(stream) && first_variable({"NO_COLOR"}).empty();
}

void write_result(std::string_view text) {
  write_to_stdout(is_terminal(Stream::Results) ? harmless(text) : text);
}

void write_tinted(std::string_view text, int background) {
  const std::string on = concat("\033[30;48;5;", background, 'm');
  constexpr std::string_view kOff = "\033[0m";
  std::string tinted = on;
  // A tint that is on at a line feed would fill the next line.
  for (const char c : harmless(text)) tinted += c == '\n' ? concat(kOff, c, on) : concat(c);
  write_to_stdout(concat(tinted, kOff));
}

void write_json(std::string_view json) {
  std::string line;
  while (!json.empty()) {
    const auto [code, size, state] = utf8::first_character(json);
    const std::string_view character = json.substr(0, size);
    if (code < 0x7F || utf8::for_terminal(character) == character) {
      line += character;
    } else {
      std::array<char, 16> escape{};
      std::snprintf(escape.data(), escape.size(), "\\u%04x", static_cast<unsigned>(code));
      line += escape.data();
    }
    json.remove_prefix(size);
  }
  write_to_stdout(line + '\n');
}

void note(std::string_view lines) {
  erase_live_line();
  write_to_stderr(utf8::for_terminal(lines) + '\n');
  draw_live_line();
}

void write_aside(std::string_view text, bool is_dim) {
  const std::string safe = utf8::for_terminal(text);
  write_to_stderr(is_dim && has_color(Stream::Progress) ? concat("\033[2m", safe, "\033[0m")
                                                        : safe);
}

void complain(std::string_view sentence) { note("weft: " + one_line(with_flags(sentence))); }

std::string one_line(std::string_view text) {
  std::string line;
  for (const char c : utf8::for_terminal(text)) {
    if (c == '\n' || c == '\t') {
      line += c == '\n' ? "\\x0a" : "\\x09";
    } else {
      line += c;
    }
  }
  return line;
}

bool read_more_input(std::string& bytes) {
  const std::size_t before = bytes.size();
  const std::error_code error = platform::read_input(bytes);
  if (error == std::errc::interrupted) CtrlC::obey();
  if (error) {
    fail(ErrorKind::Io, "cannot read the input (", error.message(), "); send it through a pipe");
  }
  return bytes.size() > before;
}

LiveLine::LiveLine(double seconds_between_plain_lines)
    : redraws_(obeys_escapes(Stream::Progress)),
      interval_(redraws_ ? kSecondsBetweenRedraws : seconds_between_plain_lines),
      last_shown_(std::chrono::steady_clock::now()) {}

LiveLine::~LiveLine() {
  erase_live_line();
  live_text.clear();
}

void LiveLine::show(std::string_view text) {
  const auto now = std::chrono::steady_clock::now();
  if (now - last_shown_ < interval_) return;
  last_shown_ = now;
  if (redraws_) {
    live_text = one_line(text);
    draw_live_line();
  } else {
    note(one_line(text));
  }
}

void LiveLine::show(std::string_view before, double fraction, std::string_view after) {
  const double done = fraction > 0 ? std::min(fraction, 1.0) : 0.0;
  show(concat(before, ' ', redraws_ ? bar(done) + ' ' : "", static_cast<int>(done * 100), "% ",
              after));
}

}  // namespace weft::cli
