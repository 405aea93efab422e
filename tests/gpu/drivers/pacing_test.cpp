// A real GPU finishes these tests' work too soon to show when the host waits, so they use one that
// finishes nothing until it is waited for.

#include <gtest/gtest.h>

#include "gpu/drivers/queued_driver.h"
#include "support/expect_error.h"

namespace weft::gpu::test {
namespace {

class LazyDevice final : public NativeDevice {
 public:
  std::uint64_t finished = 0;
  std::uint64_t free_bytes = 64U << 20U;

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, Memory /*memory*/) override {
    if (bytes > free_bytes) fail_out_of_memory();
    return std::make_unique<CountedBuffer>(free_bytes, bytes);
  }
  std::unique_ptr<Pipeline> compile(const Shader& /*shader*/) override {
    return std::make_unique<Pipeline>();
  }
  std::unique_ptr<Recording> record(std::span<const Dispatch> /*dispatches*/,
                                    const Buffer* /*timestamps*/) override {
    return std::make_unique<Recording>();
  }
  [[nodiscard]] double seconds_per_tick() const override { return 0; }
  void upload(const Buffer& /*to*/, std::uint64_t /*offset*/,
              std::span<const std::byte> /*bytes*/) override {}
  void copy(const BufferRange& /*from*/, const Buffer& /*to*/, std::uint64_t /*offset*/) override {}
  void run(const Recording& /*recording*/) override {}
  void submit(std::uint64_t /*serial*/) override {}
  std::uint64_t poll() override { return finished; }
  void await(std::uint64_t serial) override { finished = serial; }
  void fetch(const Buffer& /*download*/, std::span<std::byte> /*bytes*/) override {}
  void drain() noexcept override {}
  void lose() override {}

 private:
  struct CountedBuffer final : Buffer {
    CountedBuffer(std::uint64_t& free_bytes, std::uint64_t bytes)
        : free_bytes(&free_bytes), bytes(bytes) {
      free_bytes -= bytes;
    }
    ~CountedBuffer() override { *free_bytes += bytes; }

    std::uint64_t* free_bytes;
    std::uint64_t bytes;
  };
};

class Pacing : public testing::Test {
 protected:
  explicit Pacing(std::unique_ptr<LazyDevice> device = std::make_unique<LazyDevice>())
      : gpu(*device), driver({.name = "Lazy"}, {}, std::move(device)) {}

  void write_and_submit(const Buffer& buffer, std::size_t bytes) {
    driver.write(buffer, 0, std::vector<std::byte>(bytes));
    driver.submit();
  }

  LazyDevice& gpu;
  QueuedDriver driver;
};

TEST_F(Pacing, TheHostRunsThirtyTwoSubmissionsAhead) {
  const auto buffer = driver.allocate(4);
  for (int i = 0; i < 32; ++i) write_and_submit(*buffer, 4);
  EXPECT_EQ(gpu.finished, 0);
  write_and_submit(*buffer, 4);
  EXPECT_EQ(gpu.finished, 1);
}

TEST_F(Pacing, TheHostWaitsForStagingMemory) {
  const auto buffer = driver.allocate(kMaxGatheredUpload);
  write_and_submit(*buffer, kMaxGatheredUpload);
  write_and_submit(*buffer, kMaxGatheredUpload);
  EXPECT_EQ(gpu.finished, 0);
  write_and_submit(*buffer, 4);
  EXPECT_EQ(gpu.finished, 1);
}

TEST_F(Pacing, ASubmissionHasFewerPassesThanHangMetal) {
  const auto from = driver.allocate(4);
  const auto to = driver.allocate(4);
  for (int i = 0; i < 1364; ++i) driver.copy({from.get(), 0, 4}, *to, 0);
  EXPECT_EQ(driver.stats().submissions, 1);
}

TEST(Tally, ReportsWorkThatNeverRan) {
  // This GPU runs nothing, and what is read from it stays zero.
  QueuedDriver driver({.name = "Lazy"}, {}, std::make_unique<LazyDevice>(), true);
  const auto buffer = driver.allocate(4);
  const auto pipeline = driver.compile({.name = "any", .source = "", .writable = {true}});
  const auto read = [&] {
    std::array<std::byte, 4> bytes{};
    driver.read({buffer.get(), 0, 4})->finish(bytes);
  };
  read();
  driver.run(*driver.record(std::vector{Dispatch{pipeline.get(), {{buffer.get(), 0, 4}}}}));
  EXPECT_TRUE(weft::test::fails(read, ErrorKind::Device, {"skipped", "memory"}));
}

TEST_F(Pacing, AReadbackWaitsForNoLaterSubmission) {
  const auto buffer = driver.allocate(4);
  write_and_submit(*buffer, 4);
  const auto readback = driver.read({buffer.get(), 0, 4});
  driver.submit();
  write_and_submit(*buffer, 4);
  std::array<std::byte, 4> bytes{};
  readback->finish(bytes);
  EXPECT_EQ(gpu.finished, 2);
}

TEST_F(Pacing, ADroppedBufferLivesUntilItsWorkEndsAndThenMakesRoom) {
  constexpr std::uint64_t kBytes = 40U << 20U;
  write_and_submit(*driver.allocate(kBytes), 4);
  EXPECT_EQ(gpu.free_bytes, 24U << 20U);
  const auto second = driver.allocate(kBytes);
  EXPECT_EQ(gpu.finished, 1);

  EXPECT_TRUE(weft::test::fails([&] { driver.allocate(kBytes).reset(); }, ErrorKind::OutOfMemory,
                                {"Lazy", "no room", "40"}));
  write_and_submit(*second, 4);
  EXPECT_EQ(driver.stats().submissions, 2);
}

}  // namespace
}  // namespace weft::gpu::test
