#include <algorithm>
#include <thread>

#include "gpu/drivers/fixture.h"
#include "support/expect_error.h"

namespace weft::gpu::test {
namespace {

using weft::test::fails;
using Open = testing::TestWithParam<std::string>;

TEST(Names, EachListedGpuOpensByItsId) {
  const std::vector<DeviceInfo> gpus = list_gpus();
  ASSERT_GE(gpus.size(), driver_names().size());
  for (const DeviceInfo& gpu : gpus) {
    const DeviceInfo opened = open_driver(gpu.id, {})->info();
    EXPECT_EQ(opened.id, gpu.id);
    EXPECT_EQ(opened.name, gpu.name);
    EXPECT_EQ(opened.features, gpu.features);
    EXPECT_GE(gpu.limits.at("binding_bytes"), 128U << 20U);
  }
}

TEST(Names, AutoNeverTakesASoftwareGpu) {
  const bool any_real = std::ranges::any_of(
      list_gpus(), [](const DeviceInfo& gpu) { return gpu.kind != DeviceKind::SoftwareGpu; });
  EXPECT_EQ(open_driver("auto", {}) != nullptr, any_real);
}

TEST(Names, AnUnknownDriverIsRefusedWithTheChoices) {
  for (const char* name : {"cuda", "", ":0", "auto:0", "webgpu0"}) {
    EXPECT_TRUE(fails([&] { open_driver(name, {}).reset(); }, ErrorKind::Device,
                      {"no device", driver_names().front()}));
  }
}

TEST_P(Open, AnUnknownIndexIsRefusedWithTheChoices) {
  for (const char* suffix : {":99", ":", ":-1", ":x", ":0:0", ":99999999999999999999999"}) {
    const std::string name = GetParam() + suffix;
    EXPECT_TRUE(fails([&] { open_driver(name, {}).reset(); }, ErrorKind::Device,
                      {name, "use " + GetParam() + ":0"}));
  }
}

TEST_P(Open, BaselineHasTheDefaultLimitsOfWebGpuAndNoFeature) {
  DeviceInfo info = open_driver(GetParam(), {.baseline = true})->info();
  EXPECT_EQ(info.limits.erase("memory_bytes"), 1) << "the memory is the GPU's own";
  const std::map<std::string, std::uint64_t> defaults{{"buffer_bytes", 268435456},
                                                      {"binding_bytes", 134217728},
                                                      {"bindings", 8},
                                                      {"grid_extent", 65535},
                                                      {"threads", 256},
                                                      {"shared_bytes", 16384}};
  EXPECT_EQ(info.limits, defaults);
  EXPECT_TRUE(info.features.empty());
}

TEST_P(Open, EightThreadsOpenUseAndClose) {
  const std::string& name = GetParam();
  std::vector<std::thread> threads;
  threads.reserve(8);
  for (std::uint32_t i = 0; i < 8; ++i) {
    threads.emplace_back([&name, i] {
      const Rig rig(name);
      EXPECT_EQ(rig.download(*rig.upload({i}), 1), Words{i});
    });
  }
  for (std::thread& thread : threads) thread.join();
}

WEFT_ON_EACH_DRIVER(Open);

}  // namespace
}  // namespace weft::gpu::test
