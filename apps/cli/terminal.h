#pragma once

// All that the program says leaves through these functions, and none lets its caller's text steer
// a terminal: control characters are spelled out, as by `utf8::for_terminal`.

#include <chrono>
#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

namespace weft::cli {

enum class Stream : std::uint8_t { Results, Progress };  // stdout and stderr

[[nodiscard]] bool is_terminal(Stream stream);
/// Whether `stream` is a terminal that shows colours, and NO_COLOR does not forbid them.
[[nodiscard]] bool has_color(Stream stream);

/// Nobody reads stdout any more, as after `weft … | head`. The program ends quietly.
struct OutputClosed : std::exception {};

/// Writes to stdout at once. A file or a pipe gets the exact bytes.
void write_result(std::string_view text);
/// The same for a stdout that `has_color`: black on `background`, of the palette of 256.
void write_tinted(std::string_view text, int background);
/// Writes a line to stdout. Its meaning stays, for what a terminal acts on gets JSON's own escapes.
void write_json(std::string_view json);

/// Writes lines to stderr, above the live line if there is one.
void note(std::string_view lines);
/// Writes to stderr what is no result and no whole line, such as a question or a model's reasoning.
void write_aside(std::string_view text, bool is_dim = false);

/// Tells of a failure on stderr, in one line.
void complain(std::string_view sentence);
/// Spells out line feeds and tabs too, so that quoted text cannot pass for a line of the program's.
[[nodiscard]] std::string one_line(std::string_view text);

/// Waits for standard input, and adds what has come to `bytes`. False at the input's end.
[[nodiscard]] bool read_more_input(std::string& bytes);

/// Progress on stderr. On a terminal it is one line, redrawn in place and removed at the end;
/// elsewhere it is a plain line now and then.
class LiveLine {
 public:
  explicit LiveLine(double seconds_between_plain_lines = 5);
  ~LiveLine();
  LiveLine(const LiveLine&) = delete;
  LiveLine& operator=(const LiveLine&) = delete;

  /// Cheap enough to call at every step: updates that come too fast are dropped.
  void show(std::string_view text);
  /// Shows "`before` ━━━━━─── 62% `after`", with the bar only on a terminal.
  void show(std::string_view before, double fraction, std::string_view after);

 private:
  bool redraws_;
  std::chrono::duration<double> interval_;
  std::chrono::steady_clock::time_point last_shown_;
};

}  // namespace weft::cli
