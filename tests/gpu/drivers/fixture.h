#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "gpu/drivers/drivers.h"

namespace weft::gpu::test {

using Words = std::vector<std::uint32_t>;

/// A driver, with the few shaders and transfers that its tests need.
class Rig {
 public:
  explicit Rig(const std::string& name, const DriverOptions& options = {});

  [[nodiscard]] Driver& driver() const { return *driver_; }
  [[nodiscard]] bool speaks_wgsl() const;

  /// A shader in which thread `i`, one per workgroup, sets `y[i]` to `expression`. That may use `i`
  /// and the words `x` and `y`, and must mean the same in both languages.
  [[nodiscard]] Shader map_shader(const std::string& expression) const;
  /// `y[i] = expression` for `count` words of each buffer, from the given byte offsets on.
  [[nodiscard]] Dispatch map(const std::string& expression, const Buffer& x, const Buffer& y,
                             std::uint32_t count, std::uint64_t x_offset = 0,
                             std::uint64_t y_offset = 0);

  [[nodiscard]] std::unique_ptr<Buffer> upload(const Words& words) const;
  void write(const Buffer& buffer, const Words& words, std::uint64_t offset = 0) const;
  [[nodiscard]] Words download(const Buffer& buffer, std::size_t count,
                               std::uint64_t offset = 0) const;
  [[nodiscard]] std::unique_ptr<Recording> record(const std::vector<Dispatch>& dispatches) const;

 private:
  std::unique_ptr<Driver> driver_;
  std::vector<std::unique_ptr<Pipeline>> pipelines_;
};

[[nodiscard]] Words finish(Readback& readback, std::size_t count);

/// Its parameter is the name of a driver.
class DriverTest : public testing::TestWithParam<std::string>, public Rig {
 protected:
  DriverTest() : Rig(GetParam()) {}
};

[[nodiscard]] std::vector<std::string> driver_names();

#define WEFT_ON_EACH_DRIVER(suite)                                            \
  INSTANTIATE_TEST_SUITE_P(Drivers, suite, testing::ValuesIn(driver_names()), \
                           [](const auto& test) { return test.param; })

}  // namespace weft::gpu::test
