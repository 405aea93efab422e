#include <chrono>
#include <csignal>
#include <filesystem>
#include <thread>

#include "base/fail.h"
#include "program.h"
#include "train/run_folder.h"

namespace weft::test {
namespace {

class TrainRun : public testing::Test {
 protected:
  TrainRun() {
    folder.write("text.txt", "the quick brown fox jumps over the lazy dog, twice over");
  }

  [[nodiscard]] Arguments begin(const Arguments& flags) const {
    Arguments arguments{"train",   "--data",   (folder / "text.txt").string(),
                        "--out",   out,        "--layers",
                        "1",       "--width",  "16",
                        "--batch", "2",        "--context",
                        "8",       "--device", "cpu"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return arguments;
  }

  [[nodiscard]] std::int64_t saved_step() const {
    return train::open_checkpoint(out).progress().step;
  }

  [[nodiscard]] std::uintmax_t logged_bytes() const {
    const Path metrics = Path(out) / "metrics.jsonl";
    return is_file(metrics) ? std::filesystem::file_size(metrics) : 0;
  }

  /// Sends `signal` once the run has logged a few more steps.
  [[nodiscard]] RunOptions interrupted_by(int signal) const {
    return {.meanwhile = [this, signal, before = logged_bytes()](int process) {
      for (int tries = 0; tries < 60000 && logged_bytes() < before + 500; ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      ::kill(process, signal);
    }};
  }

  TempFolder folder;
  std::string out = (folder / "run").string();
};

TEST_F(TrainRun, FlagsReachTheRun) {
  const Json result = run_json(begin({"--epochs", "2", "--time-limit", "1.5h", "--betas", "0.8,0.9",
                                      "--schedule", "wsd", "--recompute", "--seed", "7"}));
  EXPECT_EQ(result.get<int>("steps"), 6);
  EXPECT_EQ(result.get<int>("best_step"), 6);
  EXPECT_GT(result.get<double>("loss"), 0);
  EXPECT_GT(result.get<double>("val_loss"), 0);
  const train::RunSettings settings = train::open_checkpoint(out).record().settings;
  EXPECT_EQ(settings.time_limit, 5400);
  EXPECT_EQ(settings.betas, (std::vector{0.8, 0.9}));
  EXPECT_EQ(settings.schedule, optim::Schedule::Kind::Wsd);
  EXPECT_EQ(settings.recompute, true);
  EXPECT_EQ(settings.seed, 7U);
}

TEST_F(TrainRun, DryRunCountsTokens) {
  const Json result = run_json(begin({"--dry-run"}));
  EXPECT_EQ(result.get<int>("train_tokens"), 49);
  EXPECT_EQ(result.get<int>("val_tokens"), 6);
  EXPECT_FALSE(is_folder(out));
}

TEST_F(TrainRun, WrongUsageIsToldFromFailure) {
  EXPECT_TRUE(refuses({"train", "--out", out}, 2, {"--data"}));
  EXPECT_TRUE(refuses({"train", "--data", "text.txt"}, 2, {"--out"}));
  EXPECT_TRUE(refuses(begin({"--model", "base"}), 2, {"--model", "--layers"}));
  EXPECT_TRUE(refuses(begin({"--dropout", "1"}), 2, {"--dropout"}));
  EXPECT_TRUE(refuses(begin({"--time-limit", "soon"}), 2, {"--time-limit"}));
  EXPECT_TRUE(refuses(begin({"--data", "missing.txt"}), 1, {"missing.txt"}));
  EXPECT_TRUE(refuses({"train", "--out", out, "--resume"}, 1, {"no run to resume"}));
}

TEST_F(TrainRun, SignalsSaveAtTheEndOfTheStep) {
  Arguments arguments = begin({"--steps", "1000000", "--json"});
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    const auto previous = std::signal(SIGHUP, SIG_DFL);  // The tests may run under nohup.
    const Outcome outcome = run_weft(arguments, interrupted_by(signal));
    std::signal(SIGHUP, previous);
    ASSERT_EQ(outcome.status, 128 + signal) << outcome.err;
    const Json result = Json::parse(outcome.out, "the output");
    EXPECT_EQ(result.get<std::string>("finish_reason"), "cancelled");
    EXPECT_EQ(result.get<int>("steps"), saved_step());
    EXPECT_EQ(result.get<std::string>("device"), "cpu");
    arguments = {"train", "--out", out, "--resume", "--json"};
  }
}

TEST_F(TrainRun, FullDiskIsAFailure) {
  const FullDisk full(40000);  // Enough for the model, and not for the checkpoint.
  const Outcome outcome = run_weft(begin({"--steps", "3"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.err, "state.safetensors")) << outcome.err;
  EXPECT_EQ(saved_step(), 0);
}

}  // namespace
}  // namespace weft::test
