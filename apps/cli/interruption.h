#pragma once

#include <weft/train.h>

#include <array>

namespace weft::cli {

/// While it lives, SIGINT, SIGTERM and SIGHUP cancel a Trainer instead of ending the program.
/// Pressing Ctrl-C again, a while later, does end it.
class Interruption {
 public:
  explicit Interruption(Trainer& trainer);
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  /// Ends the program by the signal that came, so that a calling script stops too.
  static void obey();

 private:
  std::array<void (*)(int), 3> previous_{};
};

/// While it lives, Ctrl-C is only noted, and makes a waiting `read` fail with EINTR. It does end
/// the program if an earlier press has gone unheeded for a while.
class CtrlC {
 public:
  /// With `twice_ends`, so do two presses in quick succession.
  explicit CtrlC(bool twice_ends);
  ~CtrlC();
  CtrlC(const CtrlC&) = delete;
  CtrlC& operator=(const CtrlC&) = delete;

  /// Whether it was pressed since the last call.
  static bool heed();
  /// Ends the program as Ctrl-C would have.
  static void obey();

 private:
  void (*previous_)(int) = nullptr;
};

}  // namespace weft::cli
