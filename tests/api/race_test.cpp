#include "api/race.h"

#include <gtest/gtest.h>

#include <chrono>
#include <thread>

#include "support/files.h"
#include "support/spy_device.h"

namespace weft::test {
namespace {

TEST(Race, TheSlowerDeviceLosesAndTheVerdictIsKept) {
  // It computes nothing, so its time is that of its waits.
  const auto waiting = [](int milliseconds) {
    return [=] {
      const auto wait = [=] {
        std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
      };
      return SpyDevice({.computes = false, .before_work = wait}).device();
    };
  };
  const TempFolder cache;
  const std::string folder = cache.path().string();
  EXPECT_TRUE(api::is_faster_than_cpu("A", waiting(1), waiting(50), folder));
  EXPECT_FALSE(api::is_faster_than_cpu("B", waiting(50), waiting(1), folder));

  const auto never = []() -> Device { throw std::logic_error("It was timed again."); };
  EXPECT_TRUE(api::is_faster_than_cpu("A", never, never, folder));
  EXPECT_FALSE(api::is_faster_than_cpu("B", never, never, folder));
}

}  // namespace
}  // namespace weft::test
