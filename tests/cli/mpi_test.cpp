#include <chrono>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "base/fail.h"
#include "program.h"
#include "train/run_folder.h"

namespace weft::test {
namespace {

/// Open MPI's launcher, on this machine's shared memory alone.
Arguments mpirun(int ranks) {
  return {WEFT_MPIRUN,
          "--allow-run-as-root",
          "--oversubscribe",
          "--mca",
          "pml",
          "ob1",
          "--mca",
          "btl",
          "self,sm",
          "-n",
          std::to_string(ranks)};
}

class Mpi : public testing::Test {
 protected:
  Mpi() {
    std::string text;
    for (int i = 0; i < 100; ++i) text += concat(i, " times ", i, " is ", i * i, ".\n");
    folder.write("text.txt", text);
  }

  [[nodiscard]] Arguments train(const char* out, const Arguments& flags) const {
    Arguments arguments{"train", "--data", (folder / "text.txt").string(), "--out",
                        (folder / out).string()};
    arguments.insert(arguments.end(),
                     {"--layers", "1", "--width", "16", "--batch", "4", "--context", "8"});
    arguments.insert(arguments.end(),
                     {"--schedule", "constant", "--warmup", "2", "--precision", "f32"});
    arguments.insert(arguments.end(), {"--dropout", "0", "--sample-every", "0", "--json"});
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    return arguments;
  }

  [[nodiscard]] Arguments resume(const char* out, std::int64_t steps) const {
    return {"train",    "--out",   (folder / out).string(),
            "--resume", "--steps", std::to_string(steps),
            "--device", "cpu"};
  }

  [[nodiscard]] std::vector<double> losses(const char* out) const {
    std::vector<double> found;
    std::istringstream lines(read_file(folder / out / "metrics.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      if (contains(line, "\"loss\"")) found.push_back(Json::parse(line, out).get<double>("loss"));
    }
    return found;
  }

  TempFolder folder;
};

TEST_F(Mpi, TwoRanksGiveTheLossesOfOneAndThreeResumeThem) {
  ASSERT_EQ(run_weft(train("one", {"--steps", "12", "--device", "cpu"})).status, 0);

  const Outcome two =
      run_weft(train("two", {"--steps", "6", "--device", "cpu"}), {.launcher = mpirun(2)});
  ASSERT_EQ(two.status, 0) << two.err;
  EXPECT_EQ(Json::parse(two.out, "the only result").get<int>("steps"), 6);
  const Outcome three = run_weft(resume("two", 12), {.launcher = mpirun(3)});
  ASSERT_EQ(three.status, 0) << three.err;

  const std::vector<double> expected = losses("one");
  const std::vector<double> shared = losses("two");
  ASSERT_EQ(shared.size(), 12);
  for (std::size_t i = 0; i < shared.size(); ++i) EXPECT_NEAR(shared[i], expected[i], 1e-4) << i;
}

TEST_F(Mpi, TwoRanksGiveTheDpoOfOne) {
  const TinyModel base;
  const Path pairs = folder.write("pairs.csv", "prompt,chosen,rejected\na,b,c\nab,cd,e\nf,e,ddd\n");
  const auto dpo = [&](const char* out) {
    return base.on_cpu("train", {"--data", pairs, "--out", folder / out, "--steps", "4", "--batch",
                                 "3", "--lr", "0.01"});
  };
  ASSERT_EQ(run_weft(dpo("one")).status, 0);
  const Outcome two = run_weft(dpo("two"), {.launcher = mpirun(2)});
  ASSERT_EQ(two.status, 0) << two.err;
  EXPECT_LT(losses("two").at(3), 0.68);
  EXPECT_NEAR(losses("two").at(3), losses("one").at(3), 1e-4);
}

// The run would take hours, so the test ends only if the job does.
TEST_F(Mpi, KillingARankEndsTheJobAndKeepsTheCheckpoint) {
  const Path metrics = folder / "run" / "metrics.jsonl";
  const auto kill_a_rank = [&](int launcher) {
    for (int tries = 0; tries < 6000 && !(is_file(metrics) && read_file(metrics).size() > 3000);
         ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    int rank = 0;
    std::ifstream children(concat("/proc/", launcher, "/task/", launcher, "/children"));
    children >> rank >> rank;
    EXPECT_GT(rank, 0);
    ::kill(rank > 0 ? rank : launcher, rank > 0 ? SIGKILL : SIGTERM);
  };
  const Outcome killed =
      run_weft(train("run", {"--steps", "100000000", "--save-every", "5", "--device", "cpu"}),
               {.meanwhile = kill_a_rank, .launcher = mpirun(2)});
  EXPECT_NE(killed.status, 0);

  const std::int64_t saved = train::open_checkpoint(folder / "run").progress().step;
  EXPECT_GE(saved, 5);
  ASSERT_EQ(run_weft(resume("run", saved + 2)).status, 0);
  EXPECT_EQ(losses("run").size(), saved + 2);
}

TEST_F(Mpi, AFailureOfTheFirstRankEndsAll) {
  const Outcome outcome = run_weft(resume("nowhere", 1), {.launcher = mpirun(2)});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.err, "nowhere")) << outcome.err;
}

TEST_F(Mpi, AShellThatInheritsSlurmsVariablesTrainsAlone) {
  const Outcome outcome = run_weft(train("run", {"--steps", "2", "--device", "cpu"}),
                                   {.launcher = {"/usr/bin/env", "SLURM_STEP_NUM_TASKS=4"}});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(losses("run").size(), 2U);
}

TEST_F(Mpi, WithoutTheBridgeSeveralProcessesAreRefused) {
  const Outcome outcome = run_weft(
      train("run", {}), {.launcher = {"/usr/bin/env", "PMI_SIZE=2", "WEFT_MPI_BRIDGE=absent.so"}});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.err, "MPI bridge")) << outcome.err;
}

}  // namespace
}  // namespace weft::test
