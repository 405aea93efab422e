// `devices --check`, and the flags that fit work to a device.

#include "support/devices.h"

#include "program.h"

namespace weft::test {
namespace {

TEST(DeviceCheck, NeedsAGpu) {
  EXPECT_TRUE(refuses({"devices", "--check", "--device", "cpu"}, 2, {"name a GPU"}));
  EXPECT_TRUE(refuses({"devices", "--device", "cpu"}, 2, {"--check"}));
}

TEST(MemoryFlag, NeedsAUnit) {
  const TinyModel model;
  for (const char* size : {"8", "0G", "-1G", "7,5G", "lots"}) {
    EXPECT_TRUE(refuses(model.on_cpu("generate", {"--memory", size}), 2, {"--memory", "7.5G"}));
  }
  for (const char* size : {"7.5G", "512m", "8 GB", "1GiB"}) {
    EXPECT_EQ(run_weft(model.on_cpu("generate", {"--prompt", "a", "--memory", size})).status, 0);
  }
}

TEST(MemoryFlag, IsFinalOnTheCpu) {
  const TinyModel model;
  EXPECT_TRUE(
      refuses(model.on_cpu("generate", {"--prompt", "a", "--memory", "1K"}), 1, {"1.0 KiB left"}));
}

#if WEFT_TEST_WEBGPU
TEST(DeviceCheck, PassesOnASoundGpu) {
  const Json report = run_json({"devices", "--check", "--device", "webgpu"});
  std::string names;
  for (const Json& check : report.at("checks").items()) {
    names += check.get<std::string>("name") + '\n';
    EXPECT_TRUE(check.get<bool>("passed")) << names;
    EXPECT_LE(check.get<double>("error"), check.get<double>("tolerance"));
  }
  for (const char* name : {"attention by floats", "gemv of q4_k by int8", "f16 by f16-sums"}) {
    EXPECT_TRUE(contains(names, name)) << name;
  }
  EXPECT_TRUE(report.at("unused").items().empty());
}

TEST(MemoryFlag, AModelThatIsTooLargeStillRunsAndSaysSo) {
  WEFT_NEEDS_TEST_DATA();
  Arguments arguments{"generate", "--model", data_path("stories260K.gguf").string()};
  arguments.insert(arguments.end(),
                   {"--device", "webgpu", "--context", "16", "--temperature", "0"});
  const Outcome roomy = run_weft(arguments);
  arguments.insert(arguments.end(), {"--memory", "600K"});
  const Outcome tight = run_weft(arguments);
  EXPECT_EQ(tight.status, 0) << tight.err;
  EXPECT_EQ(tight.out, roomy.out);
  EXPECT_TRUE(contains(tight.err, "memory is full"));
  EXPECT_FALSE(contains(roomy.err, "memory is full"));
}
#endif

}  // namespace
}  // namespace weft::test
