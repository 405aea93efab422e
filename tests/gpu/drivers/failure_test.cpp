#include <thread>

#include "gpu/drivers/fixture.h"
#include "gpu/drivers/queued_driver.h"
#include "support/expect_error.h"

namespace weft::gpu::test {
namespace {

using weft::test::fails;
using Failure = DriverTest;

void expect_usable(Rig& rig) {
  const auto x = rig.upload({20});
  const auto y = rig.upload({0});
  rig.driver().run(*rig.record({rig.map("x[i] + 1u", *x, *y, 1)}));
  EXPECT_EQ(rig.download(*y, 1), Words{21});
}

TEST_P(Failure, AShaderErrorIsThrownWithTheCompilersMessageAndNotPrinted) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const auto result = fails([&] { driver().compile(map_shader("no_such_name")).reset(); },
                            ErrorKind::Device, {"\"map\"", "no_such_name"});
  const std::string printed =
      testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr();
  EXPECT_TRUE(result);
  EXPECT_EQ(printed, "");
  expect_usable(*this);
}

TEST_P(Failure, WorkThatRanPassesTheTallyEvenIfSomeIsTimed) {
  // Only WebGPU reaches Metal, so only it is tallied.
  Rig rig(GetParam(), {.always_tallies = speaks_wgsl()});
  expect_usable(rig);
  const auto x = rig.upload({1});
  const auto y = rig.upload({0});
  const auto many = rig.record(std::vector(1400, rig.map("x[i] + y[i]", *x, *y, 1)));
  EXPECT_EQ(rig.driver().run_timed(*many).size(), 1400);
  rig.driver().run(*many);
  EXPECT_EQ(rig.download(*y, 1), Words{2800});
}

TEST_P(Failure, ThreadsThatCompileAtOnceEachGetTheirOwnError) {
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([this, i] {
      const std::string name = "unknown_" + std::to_string(i);
      EXPECT_NE(driver().compile(map_shader("x[i] + " + std::to_string(i) + "u")), nullptr);
      EXPECT_TRUE(
          fails([&] { driver().compile(map_shader(name)).reset(); }, ErrorKind::Device, {name}));
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(driver().stats().objects, 8);
}

TEST_P(Failure, WrongArgumentsAreRefusedBeforeTheyReachTheGpu) {
  const auto x = upload(Words(128, 0));
  const auto y = upload(Words(128, 0));
  const Pipeline* pipeline = map("x[i]", *x, *y, 1).pipeline;
  const auto refused = [](const std::function<void()>& action, std::string_view word) {
    return fails(action, ErrorKind::InvalidArgument, {word});
  };
  const auto not_recorded = [&](const Dispatch& dispatch, std::string_view word) {
    return refused([&] { record({dispatch}).reset(); }, word);
  };
  const BufferRange output{y.get(), 0, 4};
  const std::uint32_t too_wide = driver().capabilities().grid_extent + 1;

  EXPECT_TRUE(refused([&] { write(*x, {1, 2}, 508); }, "outside"));
  EXPECT_TRUE(refused([&] { write(*x, {1}, 2); }, "multiples of four"));
  EXPECT_TRUE(refused([&] { driver().read({x.get(), 516, 0}).reset(); }, "outside"));
  EXPECT_TRUE(refused([&] { driver().copy({x.get(), 0, 512}, *y, 4); }, "outside"));
  EXPECT_TRUE(refused([&] { finish(*driver().read(output), 2).clear(); }, "4 unread"));
  EXPECT_TRUE(not_recorded({pipeline, {output}}, "takes 2 bindings"));
  EXPECT_TRUE(not_recorded({pipeline, {{x.get(), 4, 4}, output}}, "multiple of 256"));
  EXPECT_TRUE(not_recorded({pipeline, {{x.get(), 0, 0}, output}}, "0 bytes"));
  EXPECT_TRUE(not_recorded({pipeline, {{y.get(), 256, 4}, output}}, "twice"));
  EXPECT_TRUE(not_recorded({pipeline, {{x.get(), 0, 4}, output}, {1, too_wide}}, "grid"));
  expect_usable(*this);
}

TEST_P(Failure, ARecordingDoesNotRunWithoutItsBuffers) {
  auto x = driver().allocate(4);
  const auto y = driver().allocate(4);
  const auto recording = record({map("x[i]", *x, *y, 1)});
  x.reset();
  EXPECT_TRUE(fails([&] { driver().run(*recording); }, ErrorKind::InvalidArgument, {"dropped"}));
  expect_usable(*this);
}

TEST_P(Failure, TooLargeABufferIsOutOfMemory) {
  EXPECT_TRUE(fails([&] { driver().allocate(std::uint64_t{1} << 40U).reset(); },
                    ErrorKind::OutOfMemory, {"is needed", "allows"}));
  expect_usable(*this);
}

/// Loses the device with one step in flight and one gathered. `action` and all after it must throw.
void expect_loss_noticed_by(const std::string& name,
                            const std::function<void(Driver&, Readback&)>& action) {
  Rig rig(name);
  Driver& driver = rig.driver();
  const auto x = rig.upload({1});
  const auto y = rig.upload({0});
  const auto add = rig.record({rig.map("y[i] + x[i]", *x, *y, 1)});
  driver.run(*add);
  const auto readback = driver.read({y.get(), 0, 4});
  driver.submit();
  driver.run(*add);
  dynamic_cast<QueuedDriver&>(driver).lose_device();

  EXPECT_TRUE(fails([&] { action(driver, *readback); }, ErrorKind::Device, {"lost"}));
  EXPECT_TRUE(fails([&] { driver.wait(); }, ErrorKind::Device, {"lost"}));
  EXPECT_TRUE(fails([&] { rig.download(*y, 1).clear(); }, ErrorKind::Device, {"lost"}));
}

TEST_P(Failure, ALostDeviceThrowsAndANewOneWorks) {
  expect_loss_noticed_by(GetParam(), [](Driver& lost, Readback&) { lost.submit(); });
  expect_loss_noticed_by(GetParam(), [](Driver& lost, Readback& readback) {
    finish(readback, 1).clear();  // It may have been complete in time.
    lost.wait();
  });
  Rig reopened(GetParam());
  expect_usable(reopened);
}

WEFT_ON_EACH_DRIVER(Failure);

}  // namespace
}  // namespace weft::gpu::test
