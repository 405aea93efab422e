// What all commands share: help, exit statuses, devices and the profile.

#include "program.h"
#include "support/devices.h"

namespace weft::test {
namespace {

TEST(Help, ListsEveryCommandAndEachHasAnExample) {
  const Outcome overview = run_weft({"--help"});
  EXPECT_EQ(overview.status, 0);
  for (const std::string name : {"devices", "tokenize", "generate", "chat", "serve", "web", "score",
                                 "train", "bench", "inspect", "convert"}) {
    EXPECT_TRUE(contains(overview.out, "  " + name + " ")) << name;
    const Outcome help = run_weft({name, "--help"});
    EXPECT_EQ(help.status, 0) << name;
    EXPECT_TRUE(contains(help.out, "EXAMPLE:\n  weft " + name)) << help.out;
    EXPECT_TRUE(contains(help.out, "--json")) << help.out;
  }
  EXPECT_TRUE(run_weft({"--version"}).out.starts_with("weft 0."));
}

TEST(WrongUsage, EndsWithStatusTwo) {
  EXPECT_TRUE(refuses({}, 2, {"name a command", "--help"}));
  EXPECT_TRUE(refuses({"embroider"}, 2, {"embroider", "--help"}));
  EXPECT_TRUE(refuses({"genrate"}, 2, {"weft generate"}));
  EXPECT_TRUE(refuses({"merge"}, 2, {"weft convert"}));
  EXPECT_TRUE(refuses({"quantize"}, 2, {"weft convert"}));
  EXPECT_TRUE(refuses({"devices", "--loom"}, 2, {"--loom", "weft devices --help"}));
  EXPECT_TRUE(refuses({"generate"}, 2, {"--model"}));
  EXPECT_TRUE(refuses({"generate", "--model"}, 2, {"--model needs a value"}));
  EXPECT_TRUE(refuses({"devices", "--json=false"}, 2, {"--json takes no value"}));
  EXPECT_TRUE(refuses({"convert", "--model", "m", "--out", "m.safetensors"}, 2, {"folder"}));
}

TEST(WrongUsage, NamesTheFlagAndTheValue) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"--max-tokens", "0"},    {"--max-tokens", "1.5"},  {"--max-tokens", "99999999999999999999"},
      {"--seed", "-1"},         {"--temperature", "nan"}, {"--temperature", "1e99"},
      {"--temperature", "1,5"}, {"--top-p", "1.1"},       {"--type", "f8"},
      {"--precision", "half"},  {"--device", "cuda"},     {"--device", "webgpu:x"},
      {"--threads", "0"}};
  for (const auto& [flag, value] : mistakes) {
    EXPECT_TRUE(refuses({"generate", "--model", "m", flag, value}, 2, {flag, value}));
  }
}

TEST(WrongUsage, NamesTheLimitThatAValueIsBeyond) {
  EXPECT_TRUE(refuses({"generate", "--model", "m", "--seed", "99999999999999999999"}, 2,
                      {"from 0 to 18446744073709551615"}));
  EXPECT_TRUE(refuses({"bench", "decode", "--depth", "-1"}, 2, {"from 0 to 16777216"}));
}

TEST(WrongUsage, IncludesAnEmptyValueAndAWrongOneThatIsRepeated) {
  for (const std::string flag : {"--model", "--adapter", "--stop", "--seed"}) {
    EXPECT_TRUE(refuses({"generate", "--model", "m", flag, ""}, 2, {flag, "empty"}));
  }
  EXPECT_TRUE(refuses({"serve", "--model", "m", "--api-key="}, 2, {"--api-key", "empty"}));
  EXPECT_TRUE(refuses({"generate", "--model", "m", "--top-p", "2", "--top-p", "1"}, 2, {"\"2\""}));
}

TEST(Values, MayBeTheEndOfTheirRange) {
  const TinyModel model;
  const Arguments flags{"--prompt", "a", "--max-tokens", "1", "--repeat-penalty", "0.01"};
  EXPECT_EQ(run_weft(model.on_cpu("generate", flags)).status, 0);
}

TEST(Values, ArriveExactlyAsTyped) {
  const TinyModel model("[]{}%+-=,a");
  for (const std::string text : {"[a,a]", "[]", "{}", "%%", "++", "-a", "--a=a"}) {
    const Arguments flags{"--prompt", text, "--stop", "[]", "--max-tokens", "1"};
    EXPECT_TRUE(run_weft(model.on_cpu("generate", flags)).out.starts_with(text)) << text;
  }
  EXPECT_EQ(run_json({"tokenize", "--text=", "--model", model.path()}).at("ids"), Json::array());
  EXPECT_TRUE(
      refuses({"train", "--data", "[absent]", "--dry-run", "--device", "cpu"}, 1, {"[absent]"}));
}

TEST(Output, AClosedPipeEndsTheProgramQuietly) {
  const TinyModel model;
  const Outcome outcome =
      run_weft(model.on_cpu("generate", {"--prompt", "a"}), {.output = Output::ClosedPipe});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
}

TEST(Output, AFullDiskIsAFailure) {
  const FullDisk disk(200);
  const Outcome outcome = run_weft({"generate", "--help"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.err, "cannot write the output")) << outcome.err;
}

TEST(Devices, ListsTheCpuAndEveryDriver) {
  const Json devices = run_json({"devices"});
  const std::string table = run_weft({"devices"}).out;
  std::string drivers;
  for (const Json& device : devices.items()) {
    EXPECT_TRUE(contains(table, device.get<std::string>("name")));
    EXPECT_TRUE(device.at("features").is_array());
    EXPECT_TRUE(device.at("limits").is_object());
    drivers += device.get<std::string>("driver") + ' ';
  }
  for (const std::string& name : all_devices()) {
    EXPECT_TRUE(contains(drivers, device(name).info().driver)) << name;
  }
}

#ifdef __linux__  // Elsewhere a GPU is not reached through Vulkan, and cannot be hidden.
TEST(Devices, WithoutAGpuAutoTakesTheCpuAndANamedDriverFails) {
  const TinyModel model;
  const ScopedVariable no_driver("VK_DRIVER_FILES", (model.folder() / "none.json").string());
  EXPECT_EQ(run_json({"devices"}).items().size(), 1);

  const Outcome outcome = run_weft({"score", "--model", model.path(), "--text", "abc"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_TRUE(outcome.err.starts_with("Using cpu")) << outcome.err;
  for (const std::string driver : {"webgpu", "vulkan"}) {
    EXPECT_TRUE(refuses({"score", "--model", model.path(), "--text", "abc", "--device", driver}, 1,
                        {driver}));
  }
}
#endif

TEST(Profile, GoesToStderrAndIntoTheJson) {
  const TinyModel model;
  const Outcome outcome = run_weft(model.on_cpu("score", {"--text", "abc", "--profile", "--json"}));
  EXPECT_TRUE(contains(outcome.err, "TFLOP/s")) << outcome.err;

  const Json result = Json::parse(outcome.out, "the output");
  double shares = 0;
  double flops = 0;
  for (const Json& kernel : result.at("profile").items()) {
    EXPECT_TRUE(contains(outcome.err, kernel.get<std::string>("kernel")));
    EXPECT_GE(kernel.get<int>("calls"), 1);
    shares += kernel.get<double>("share");
    flops += kernel.get<double>("flops");
  }
  EXPECT_NEAR(shares, 1, 1e-9);
  EXPECT_GE(flops, 2 * 2 * 12 * 16 * 16);  // Two tokens through the block's matrices.
}

}  // namespace
}  // namespace weft::test
