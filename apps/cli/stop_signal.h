#pragma once

#include <array>

namespace weft::cli {

/// While it lives, SIGINT and SIGTERM are only noted, so that a server can finish its replies.
/// Another one, a while later, does end the program.
class StopSignal {
 public:
  StopSignal();
  ~StopSignal();
  StopSignal(const StopSignal&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;

  [[nodiscard]] static bool came();

 private:
  std::array<void (*)(int), 2> previous_{};
};

}  // namespace weft::cli
