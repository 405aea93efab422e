#pragma once

#include <atomic>

namespace weft::test {

/// ThreadSanitizer cannot see that a child process asks a test's server only between its start and
/// its end. Calling this at both of those, and around each answer, shows it that order.
inline void order_through_other_process() {
  static std::atomic<unsigned> turns = 0;
  ++turns;
}

}  // namespace weft::test
