#include "base/task.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <string>
#include <thread>
#include <vector>

namespace weft {
namespace {

TEST(Task, ThoseThatEndAtOnceAreJoinedWhileOthersReuseTheirMemory) {
  std::atomic<bool> is_over = false;
  std::vector<std::future<void>> scribblers(3);
  for (std::future<void>& scribbler : scribblers) {
    scribbler = start_task([&] {
      // MinGW's record of a thread has 24 bytes, as each of these strings has with its terminator.
      while (!is_over) {
        const std::vector<std::string> litter(64, std::string(23, 'x'));
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    });
  }
  for (int i = 0; i < 2000; ++i) EXPECT_EQ(start_task([i] { return i; }).get(), i);
  is_over = true;
}

}  // namespace
}  // namespace weft
