// The commands that read a model: generate, score and inspect.

#include <cmath>

#include "program.h"
#include "support/devices.h"

namespace weft::test {
namespace {

TEST(Generate, PrintsThePromptAndWhatTheJsonCallsNew) {
  const TinyModel model;
  const Arguments arguments =
      model.on_cpu("generate", {"--prompt", "abc", "--max-tokens", "9", "--seed", "0"});
  const Json result = run_json(arguments);
  std::string spelled;
  for (const int id : result.get<std::vector<int>>("ids")) spelled += " abcdef"[id];
  EXPECT_EQ(spelled.size(), 9);
  EXPECT_EQ(result.at("text"), spelled);
  EXPECT_EQ(result.at("finish_reason"), "length");
  EXPECT_GT(result.get<double>("tokens_per_second"), 0);
  EXPECT_EQ(run_weft(arguments).out, "abc" + spelled + "\n");
}

TEST(Generate, ObeysTheSamplingFlags) {
  const TinyModel model;
  const auto text = [&](Arguments flags) {
    flags.insert(flags.end(), {"--prompt", "a"});
    return run_json(model.on_cpu("generate", flags)).get<std::string>("text");
  };
  const std::string greedy = text({"--temperature", "0"});
  const std::string sampled = text({"--seed", "1"});
  EXPECT_NE(sampled, greedy);
  EXPECT_NE(sampled, text({"--seed", "2"}));
  EXPECT_EQ(text({"--top-k", "1"}), greedy);
  EXPECT_EQ(text({"--top-p", "0.01"}), greedy);
  EXPECT_EQ(text({"--min-p", "1"}), greedy);
  EXPECT_NE(text({"--temperature", "0", "--repeat-penalty", "100"}), greedy);

  const std::string stop = sampled.substr(4, 2);
  const std::string before_stop = sampled.substr(0, sampled.find(stop));
  EXPECT_EQ(text({"--seed", "1", "--stop", stop, "--stop", "never"}), before_stop);
  EXPECT_EQ(text({"--seed", "1", "--stop", "never", stop}), before_stop);
}

TEST(Generate, StaysWithinTheContext) {
  const TinyModel model;
  EXPECT_TRUE(
      refuses(model.on_cpu("generate", {"--prompt", std::string(17, 'a')}), 1, {"17", "16"}));
  const Json result = run_json(model.on_cpu("generate", {"--prompt", "abcabc", "--context", "8"}));
  EXPECT_EQ(result.at("ids").items().size(), 2);
  EXPECT_EQ(result.at("finish_reason"), "length");
}

TEST(Generate, NeverSendsControlCharactersToATerminal) {
  const TinyModel model("\033\a");
  const Arguments arguments = model.on_cpu("generate", {"--prompt", "\033"});
  const std::string shown = run_weft(arguments, {.output = Output::Terminal}).out;
  EXPECT_TRUE(shown.starts_with("\\x1b\\x")) << shown;
  EXPECT_EQ(shown.find_first_of("\033\a"), std::string::npos);
  EXPECT_EQ(run_weft(arguments).out.find_first_not_of("\033\a"), 16);
}

TEST(Score, GivesTheSameForTextFileAndIds) {
  const TinyModel model;
  const Json result = run_json(model.on_cpu("score", {"--text", "faced"}));
  const auto logprobs = result.get<std::vector<double>>("logprobs");
  ASSERT_EQ(logprobs.size(), 4);
  const double loss = -(logprobs[0] + logprobs[1] + logprobs[2] + logprobs[3]) / 4;
  EXPECT_NEAR(result.get<double>("loss"), loss, 1e-6);
  EXPECT_NEAR(result.get<double>("perplexity"), std::exp(loss), 1e-4);
  EXPECT_NEAR(loss, std::log(7), 0.3);  // A fresh model is nearly uniform.

  EXPECT_EQ(run_json(model.on_cpu("score", {"--file", model.folder().write("a", "faced")})),
            result);
  std::filesystem::remove(model.folder() / "tokenizer.json");
  EXPECT_EQ(run_json(model.on_cpu("score", {"--ids", "6,1,3,5,4"})), result);
}

TEST(Score, SlidesWindowsByTheStride) {
  const TinyModel model;
  const auto last = [&](const Arguments& flags) {
    return run_json(model.on_cpu("score", flags)).get<std::vector<double>>("logprobs").back();
  };
  EXPECT_NEAR(last({"--text", "abcdef", "--context", "4", "--stride", "1"}),
              last({"--text", "bcdef"}), 1e-5);
  EXPECT_NEAR(last({"--text", "abcdef", "--context", "4"}), last({"--text", "ef"}), 1e-5);
}

TEST(Score, TintsOnlyATerminalThatWantsColour) {
  const TinyModel model("abcdefghijklmnopqrstuvwxyz");  // ln 26 is above the lowest tint.
  const Arguments arguments = model.on_cpu("score", {"--text", "weft"});
  const std::string shown = run_weft(arguments, {.output = Output::Terminal}).out;
  EXPECT_TRUE(shown.starts_with("w\033[30;48;5;230me\033[0m")) << shown;
  EXPECT_TRUE(run_weft(arguments).out.starts_with("4 tokens, loss 3."));
  const ScopedVariable no_color("NO_COLOR", "1");
  EXPECT_FALSE(contains(run_weft(arguments, {.output = Output::Terminal}).out, "\033"));
}

TEST(Score, RefusesBadInput) {
  const TinyModel model;
  EXPECT_TRUE(refuses(model.on_cpu("score", {}), 2, {"--text", "--file", "--ids"}));
  EXPECT_TRUE(refuses(model.on_cpu("score", {"--ids", "1,2", "--text", "ab"}), 2, {"exactly one"}));
  EXPECT_TRUE(refuses(model.on_cpu("score", {"--ids", "1,-2"}), 2, {"--ids", "-2"}));
  EXPECT_TRUE(refuses(model.on_cpu("score", {"--ids", "1,70"}), 1, {"70"}));
  EXPECT_TRUE(refuses(model.on_cpu("score", {"--text", "a"}), 1, {"token"}));
}

TEST(Score, AgreesOnEveryDriver) {
  if (gpu_devices().empty()) GTEST_SKIP() << "This build has no GPU driver.";
  const TinyModel model;
  const auto loss = [&](const std::string& id) {
    const Json result =
        run_json({"score", "--model", model.path(), "--text", "faced", "--device", id});
    EXPECT_EQ(result.at("device"), id);
    return result.get<double>("loss");
  };
  const double expected = loss("cpu");
  for (const std::string& name : gpu_devices()) {
    const DeviceInfo& info = device(name).info();
    if (name == info.driver) {
      EXPECT_NEAR(loss(info.id), expected, 1e-4) << name;
    }
  }
}

TEST(Inspect, ListsTheArchitectureAndTheTensors) {
  const TinyModel model;
  const Json result = run_json({"inspect", "--model", model.path()});
  EXPECT_EQ(result.at("architecture"), "gpt2");
  EXPECT_EQ(result.at("layers"), 1);
  // Two embeddings, a block of 12 w² + 13 w, and the last norm.
  constexpr int kParameters = (7 + 16) * 16 + (12 * 16 * 16 + 13 * 16) + 2 * 16;
  EXPECT_EQ(result.at("parameters"), kParameters);
  EXPECT_EQ(result.at("bytes"), 4 * kParameters);
  ASSERT_EQ(result.at("tensors").items().size(), 16);
  EXPECT_EQ(result.at("tensors").items().back(), Json::object({{"name", "transformer.wte.weight"},
                                                               {"type", "F32"},
                                                               {"shape", Json::array({7, 16})},
                                                               {"bytes", 448}}));
  EXPECT_TRUE(contains(run_weft({"inspect", "--model", model.path()}).out, "[16, 48]"));
}

TEST(Inspect, ShowsWhatWeftCannotRun) {
  const TinyModel model;
  model.folder().write("config.json", R"({"model_type": "mamba"})");
  EXPECT_EQ(run_json({"inspect", "--model", model.path()}).at("architecture"), "mamba");
  const Json lone = run_json({"inspect", "--model", model.folder() / "model.safetensors"});
  EXPECT_TRUE(lone.at("architecture").is_null());
  EXPECT_EQ(lone.at("tensors").items().size(), 16);
}

TEST(BadModels, GetOneSentenceFromEveryCommand) {
  const TinyModel model;
  const Path weights = model.folder() / "model.safetensors";
  std::filesystem::resize_file(weights, std::filesystem::file_size(weights) - 1);
  for (const Arguments& command : {Arguments{"inspect"},
                                   {"generate", "--prompt", "a", "--device", "cpu"},
                                   {"score", "--text", "ab", "--device", "cpu"},
                                   {"bench", "decode", "--device", "cpu"}}) {
    Arguments arguments = command;
    arguments.insert(arguments.end(), {"--model", model.path()});
    EXPECT_TRUE(refuses(arguments, 1, {"model.safetensors"}));
    arguments.back() = model.folder() / "absent";
    EXPECT_TRUE(refuses(arguments, 1, {"absent"}));
  }
}

}  // namespace
}  // namespace weft::test
