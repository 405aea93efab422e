#include "program.h"

namespace weft::test {
namespace {

TEST(FineTuning, DryRunShowsTheMaskOfAConversationWithRolesOfItsOwn) {
  const TinyModel base("\n :AUaeinrst", 32);
  const TempFolder folder;
  const Path chat =
      folder.write("chat.jsonl", R"({"messages": [{"role": "customer", "content": "i"},)"
                                 R"( {"role": "agent", "content": "t"}]})");
  Arguments arguments = base.on_cpu("train", {"--data", chat, "--dry-run"});
  EXPECT_TRUE(
      refuses(arguments, 1, {"line 1", "chat.jsonl", "--roles agent=assistant,customer=user"}));

  arguments.insert(arguments.end(), {"--roles", "agent=assistant,customer=user"});
  EXPECT_TRUE(contains(run_weft(arguments).out, "User: i\nAssistant:⟦ t\n⟧"));
  std::vector<int> mask(18, 0);
  mask.insert(mask.end(), 3, 1);
  EXPECT_EQ(run_json(arguments).at("example").get<std::vector<int>>("mask"), mask);
}

TEST(FineTuning, FlagsShapeTheAdapterThatIsSaved) {
  const TinyModel base;
  const TempFolder folder;
  const Path pairs = folder.write("pairs.json", R"([{"prompt": "abc", "completion": " def"}])");
  const Path out = folder / "adapter";
  const Json result = run_json(base.on_cpu(
      "train", {"--data", pairs, "--out", out, "--lora", "2", "--lora-alpha", "6", "--lora-targets",
                "c_attn,c_fc", "--type", "f16", "--optimizer", "muon", "--steps", "2"}));
  EXPECT_EQ(result.at("steps"), 2);

  const Json config = Json::parse(read_file(out / "adapter_config.json"), "the adapter");
  EXPECT_EQ(config.at("r"), 2);
  EXPECT_EQ(config.at("lora_alpha"), 6);
  EXPECT_EQ(config.at("target_modules"), Json::array({"c_attn", "c_fc"}));
  EXPECT_TRUE(
      refuses({"train", "--out", out, "--resume", "--optimizer", "sgd"}, 1, {"sgd", "muon"}));
}

TEST(FineTuning, BenchTrainsAnAdapterOverQuantisedWeightsInLessMemory) {
  const auto peak = [](Arguments flags) {
    flags.insert(flags.begin(),
                 {"bench", "train", "--preset", "char-small", "--batch", "1", "--context", "8",
                  "--device", "cpu", "--seconds", "0", "--warmup-seconds", "0"});
    return run_json(flags).get<std::int64_t>("peak_bytes");
  };
  // Full training holds 16 bytes for each weight, and this about one.
  EXPECT_LT(4 * peak({"--lora", "2", "--type", "q8_0"}), peak({}));
  EXPECT_TRUE(refuses({"bench", "decode", "--lora", "2"}, 2, {"--lora", "train"}));
}

}  // namespace
}  // namespace weft::test
