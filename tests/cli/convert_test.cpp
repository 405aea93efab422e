#include <csignal>
#include <thread>

#include "program.h"

namespace weft::test {
namespace {

class Convert : public testing::Test {
 protected:
  [[nodiscard]] std::string path(std::string_view name) const { return (temp / name).string(); }

  static Json logprobs(const std::string& model, const Arguments& flags = {}) {
    Arguments arguments{"score", "--device", "cpu", "--ids", "1,2,3,4", "--model", model};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return run_json(arguments).at("logprobs");
  }

  static void random(const std::string& out, const std::string& type) {
    std::ignore = run_json({"convert", "--preset", "char-small", "--type", type, "--out", out});
  }

  const TempFolder temp;
  const std::string gguf = path("model.gguf");
};

TEST_F(Convert, GoesToGgufAndBackAndQuantisesAsLoadingDoes) {
  random(path("folder"), "f32");
  std::ignore = run_json({"convert", "--model", path("folder"), "--out", gguf});
  std::ignore = run_json({"convert", "--model", gguf, "--out", path("back")});
  EXPECT_EQ(logprobs(gguf), logprobs(path("folder")));
  EXPECT_EQ(logprobs(path("back")), logprobs(path("folder")));

  const Json result =
      run_json({"convert", "--model", gguf, "--type", "q4_0", "--out", path("q.gguf")});
  EXPECT_EQ(result.at("bytes"), read_file(path("q.gguf")).size());
  EXPECT_EQ(logprobs(path("q.gguf")), logprobs(path("folder"), {"--type", "q4_0"}));
  EXPECT_NE(logprobs(path("q.gguf")), logprobs(gguf));
}

TEST_F(Convert, ReplacesNothingUnaskedAndNeverItsInput) {
  random(gguf, "q8_0");
  const std::string before = read_file(gguf);
  const Path notes = temp.write("mine/notes.txt", "mine");
  EXPECT_TRUE(refuses({"convert", "--preset", "char-small", "--out", gguf}, 1, {"--overwrite"}));
  EXPECT_TRUE(refuses({"convert", "--model", gguf, "--out", path("mine")}, 1, {"--overwrite"}));
  EXPECT_TRUE(refuses({"convert", "--model", gguf, "--out", path("./model.gguf"), "--overwrite"}, 1,
                      {"is the input"}));
  EXPECT_TRUE(read_file(gguf) == before);

  const Path stale = temp.write("mine/tokenizer.json", "of another model");
  std::ignore = run_json({"convert", "--model", gguf, "--out", path("mine"), "--overwrite"});
  EXPECT_EQ(read_file(notes), "mine");
  EXPECT_FALSE(is_file(stale));
  EXPECT_TRUE(refuses({"convert", "--model", path("mine/"), "--out", path("mine"), "--overwrite"},
                      1, {"is the input"}));
}

TEST_F(Convert, ExplainsWrongUsage) {
  EXPECT_TRUE(refuses({"convert", "--out", gguf}, 2, {"--model", "--preset"}));
  EXPECT_TRUE(refuses({"convert", "--preset", "char", "--type", "q4_0", "--out", path("folder")}, 2,
                      {".gguf"}));
  EXPECT_TRUE(
      refuses({"convert", "--preset", "char", "--type", "q3", "--out", gguf}, 2, {"q4_k_m"}));
}

TEST_F(Convert, ARandomModelIsInspectedAndTimedButHasNoText) {
  random(gguf, "q4_0");
  const Json model = run_json({"inspect", "--model", gguf});
  EXPECT_EQ(model.at("architecture"), "gpt2");
  EXPECT_EQ(model.at("layers"), 4);
  EXPECT_EQ(model.at("metadata").at("tokenizer.ggml.model"), "no_vocab");
  EXPECT_TRUE(contains(run_weft({"inspect", "--model", gguf}).out, "Q4_0"));
  const Json timed = run_json({"bench", "prefill", "--model", gguf, "--device", "cpu",
                               "--warmup-seconds", "0", "--seconds", "0"});
  EXPECT_EQ(timed.at("tokens"), 63);
  EXPECT_TRUE(refuses({"tokenize", "--model", gguf, "--text", "a"}, 1, {"model.gguf"}));
}

TEST_F(Convert, LeavesNothingBehindAtCtrlC) {
  const auto interrupt_the_writing = [&](int process) {
    for (int wait = 0; wait < 60'000 && std::filesystem::is_empty(temp.path()); ++wait) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    ::kill(process, SIGINT);
  };
  const Outcome outcome =
      run_weft({"convert", "--preset", "gpt2-large", "--type", "q4_0", "--out", gguf},
               {.meanwhile = interrupt_the_writing});
  EXPECT_EQ(outcome.status, 128 + SIGINT);
  EXPECT_TRUE(std::filesystem::is_empty(temp.path()));
}

TEST(GgufFile, IsInspectedThoughItIsNoModel) {
  WEFT_NEEDS_TEST_DATA();
  const std::string file = data_path("containers/dummy.gguf").string();
  EXPECT_EQ(run_json({"inspect", "--model", file}).at("tensors").items().size(), 10);
  const std::string vocabulary = data_path("tokenizer-cases/ggml-vocab-gpt-2.gguf").string();
  EXPECT_EQ(run_json({"inspect", "--model", vocabulary}).at("architecture"), "gpt2");
  EXPECT_EQ(run_json({"tokenize", "--model", vocabulary, "--text", "I'm"}).at("ids"),
            Json::array({40, 1101}));
}

TEST(GgufFile, StreamsAStoryUpToAStopString) {
  WEFT_NEEDS_TEST_DATA();
  const Outcome story =
      run_weft({"generate", "--model", data_path("stories260K.gguf").string(), "--device", "cpu",
                "--prompt", "Once upon a time", "--temperature", "0", "--stop", "girl named"});
  EXPECT_EQ(story.out, "Once upon a time, there was a little \n");
}

}  // namespace
}  // namespace weft::test
