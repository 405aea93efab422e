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

}  // namespace weft::cli
