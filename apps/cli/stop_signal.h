#pragma once

#include <array>

#include "base/platform/signals.h"

namespace weft::cli {

/// While it lives, SIGINT, SIGTERM and SIGHUP are only noted, so that the work can end in good
/// order. Pressing Ctrl-C again, a while later, does end the program.
class StopSignal {
 public:
  /// `react`, if given, is called within the signal's handler.
  explicit StopSignal(void (*react)() = nullptr);

  [[nodiscard]] static bool came();
  /// Ends the program by the signal that came, so that a calling script stops too.
  static void obey();

 private:
  std::array<platform::SignalHandler, 3> handlers_;
};

/// While it lives, Ctrl-C is only noted, and makes a waiting read fail. It does end the program if
/// an earlier press has gone unheeded for a while.
class CtrlC {
 public:
  /// With `twice_ends`, so do two presses in quick succession.
  explicit CtrlC(bool twice_ends);

  /// Whether it was pressed since the last call.
  static bool heed();
  /// Ends the program as Ctrl-C would have.
  static void obey();

 private:
  platform::SignalHandler handler_;
};

}  // namespace weft::cli
