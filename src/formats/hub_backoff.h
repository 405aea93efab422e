#pragma once

#include <cstdint>
#include <string_view>

#include "formats/http.h"
#include "formats/hub.h"

namespace weft::hub {

/// How hard to try. It is `Short` where the cache already holds enough to go on without an answer.
enum class Patience : std::uint8_t { Short, Long };

/// Repeats a request after each `http::Setback`, on huggingface_hub's schedule: after 1, 2, 4, 8
/// and 8 seconds, or after as long as the server asks.
class Backoff {
 public:
  /// `options` hears of each pause, as one in the download of `file`.
  Backoff(std::string_view file, const ResolveOptions& options, Patience patience = Patience::Long)
      : file_(file), options_(options), patience_(patience) {}

  /// The result of the first call of `attempt` that succeeds. The last setback is thrown on.
  template <class Attempt>
  auto run(const Attempt& attempt) {
    while (true) {
      try {
        return attempt();
      } catch (const http::Setback& setback) {
        if (!pause_after(setback)) throw;
      }
    }
  }

  /// An attempt calls this when it gets further than any before it, which restarts the schedule.
  void note_progress() { retries_ = 0; }

 private:
  /// False if it is time to give up.
  [[nodiscard]] bool pause_after(const http::Setback& setback);

  std::string_view file_;
  const ResolveOptions& options_;
  Patience patience_;
  int retries_ = 0;
};

}  // namespace weft::hub
