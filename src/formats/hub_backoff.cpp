#include "formats/hub_backoff.h"

#include <algorithm>
#include <thread>

#include "base/ascii.h"

namespace weft::hub {
namespace {

using namespace std::chrono_literals;
using std::chrono::seconds;

constexpr seconds kLongestOwnPause = 8s;

struct Limits {
  int passing_retries;
  int doubtful_retries;
  seconds longest_pause;
};

/// The hub counts requests in windows of five minutes, which the long limit outlasts.
constexpr Limits kLong{.passing_retries = 5, .doubtful_retries = 3, .longest_pause = 600s};
constexpr Limits kShort{.passing_retries = 2, .doubtful_retries = 0, .longest_pause = 5s};

}  // namespace

bool Backoff::pause_after(const http::Setback& setback) {
  const Limits& limits = patience_ == Patience::Long ? kLong : kShort;
  const bool is_passing = setback.outlook() == http::Setback::Outlook::Passing;
  if (retries_ >= (is_passing ? limits.passing_retries : limits.doubtful_retries)) return false;
  if (setback.asked_pause() > limits.longest_pause) return false;

  const seconds own = std::min(seconds(1 << retries_++), kLongestOwnPause);
  // A server rounds the time that it asks for, so one more second is added.
  const seconds pause = std::max(own, setback.asked_pause() + 1s);
  std::string_view message = setback.what();
  const std::string_view cause = ascii::take_until(message, ';');
  for (seconds left = pause; left > 0s; --left) {
    if (options_.progress) options_.progress({.file = file_, .setback = cause, .retry_in = left});
    options_.sleep ? options_.sleep(1s) : std::this_thread::sleep_for(1s);
  }
  return true;
}

}  // namespace weft::hub
