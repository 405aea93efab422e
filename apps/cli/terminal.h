#pragma once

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

/// Writes `bytes` to stdout as they are, at once.
void write_result(std::string_view bytes);
/// Writes a line to stderr, above the live line if there is one. Control characters are harmless.
void note(std::string_view line);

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
